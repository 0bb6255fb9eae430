#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <vector>

#include "engine/ir/node.h"
#include "engine/runtime/session.h"

namespace onnxmill {

struct Gathered;

struct RunOptions {
  bool optimize = false;    // With ONNX Runtime's default optimizations.
  bool exact_sums = false;  // See SessionSettings.
  // Whether to find out which kernels run for the first sample.
  bool lists_kernels = false;
  // Whether a sample that the loaded model refuses is a BAD_SAMPLE error.
  bool blames_samples = false;
  // Gets each piece after its first sample. With it, the model has one thread and half the budget.
  Repeater time;
  // For the model's Probe nodes. It has one call at a time, and each probe sees the samples in the
  // same order on any number of threads.
  Observer observer;
  // What it keeps for a node until its piece is done. With this, the model is run only as far as
  // its probes need.
  std::function<uint64_t(const Node&)> observer_bytes;
  // Gets each sample's outputs as the pieces make them, with the sample's place in the selection.
  std::function<absl::Status(size_t, const NamedValue&)> on_output;
  // Called when a piece has been unloaded, with its probes if no further sample will reach them.
  // It is first called with those that none will reach at all.
  std::function<absl::Status(std::span<const size_t>)> after_piece;
  // Whether the observer needs nothing more of a probe. With this and a checkpoint, the values
  // between two stages are saved once that holds for all earlier probes, and a run begins there.
  std::function<bool(size_t)> is_settled;
  // With this and a checkpoint, it is saved between two stages with the values that wait there, as
  // often as is cheap.
  const Gathered* gathered = nullptr;
  // Asked when all samples are through. If it says so, they are read and run again, at no more than
  // the sizes that the largest had at first, and with the same switch. A model of one piece stays
  // loaded for that.
  std::function<bool()> goes_on;
};

struct RunSummary {
  size_t pieces = 0;
  std::vector<std::string> kernels;

  void serialize(auto& archive) { archive(pieces, kernels); }
};

}  // namespace onnxmill
