// What the runs of a candidate have shown, and the pure functions that draw conclusions from that.

#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "engine/rewrite/probes.h"
#include "engine/verify/emulation.h"
#include "engine/verify/pairing.h"
#include "engine/verify/tolerance.h"

namespace onnxmill {

// One kind of run of a candidate, against the original. It has neither field if it was not tried.
struct RunScore {
  Tallies outputs;
  std::optional<std::string> failure;  // What ONNX Runtime refused, or that it crashed.
};

// The original against another run of itself, by the name of the output.
using OwnFigures = std::map<std::string, v1::OutputComparison>;

struct Score {
  Pairing pairing;
  std::vector<std::string> sample_names;
  // The coarsest form in the candidate, whether or not the original has it too.
  Rounding own_rounding = Rounding::kNone;
  // Whether it has an opset or a type that this ONNX Runtime lacks, which the user may have meant.
  bool is_beyond_the_runtime = false;

  std::optional<std::string> original_failure;
  RunScore plain;
  RunScore emulated;
  RunScore optimized;
  RunScore second_step;
  OwnFigures repeated;  // Only if the original has a random operator.
  OwnFigures wobble;    // With its activations dithered. Only once that has been measured.

  std::vector<ProbedValue> halves;  // The candidate's values of 16 bits.
  std::vector<Overflow> overflows;  // For each of those.
  v1::Verification facts;           // All that needs no judging.

  // The run in which each node gives what it would on a device that has its types.
  const Tallies& truest_run() const {
    if (!emulated.outputs.empty()) return emulated.outputs;
    return (plain.outputs.empty() ? optimized : plain).outputs;
  }
};

v1::Verification Judge(const Score& score, const Criteria& criteria);

// What rounding does to the deciding outputs, as one number that adds up over small errors: the KL
// divergence of logits, the squared gap in the overlap of detections, and half the squared RMS
// error of other outputs. A broken output counts 1.
double Harm(const Score& score);

}  // namespace onnxmill
