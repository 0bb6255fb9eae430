// What the runs of a verification have shown so far, and the figures and verdicts of each output.

#pragma once

#include <optional>
#include <string>
#include <vector>

#include "engine/verify/conclusion.h"
#include "engine/verify/emulation.h"
#include "engine/verify/reference.h"

namespace onnxmill {

struct Evidence {
  Circumstances circumstances;
  Pairing pairing;
  std::optional<Samples> samples;
  // The coarsest form in the converted model, whether or not the original has it too.
  Rounding own_rounding = Rounding::kNone;

  // The converted model against the original. Each is empty unless that run was made.
  Tallies plain;
  Tallies emulated;
  Tallies optimized;
  // The original against itself: run again, and run with other rounding.
  Tallies repeated;
  Tallies wobble;

  std::vector<ProbedValue> halves;
  std::vector<Overflow> overflows;        // For each of those.
  std::vector<std::string> lost_outputs;  // That only the original has.
  v1::Verification facts;                 // All that needs no judging.
};

v1::Verification Weigh(const Evidence& evidence);

}  // namespace onnxmill
