// Runs a model of any size in bounded memory.
//
//   samples -> piece 1 -> live values -> piece 2 -> ... -> outputs
//
// A piece is loaded once, all samples go through it, and it is dropped. The values between two
// pieces wait in scratch space. A model that fits the budget is one piece.

#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "engine/runtime/pieces.h"
#include "engine/runtime/settings.h"
#include "engine/tensor/spill.h"

namespace onnxmill {

// Some samples, for one run. There is at least one, and it may stand more than once.
struct Selection {
  std::vector<size_t> indices;
  size_t largest;  // One of them.
  std::function<absl::StatusOr<Feeds>(size_t index)> read;
};

struct RunOptions {
  bool optimize = false;    // With ONNX Runtime's default optimizations.
  bool exact_sums = false;  // See SessionSettings.
  // Whether to find out which kernels run for the first sample.
  bool lists_kernels = false;
  // Whether a sample that the loaded model refuses is a BAD_SAMPLE error.
  bool blames_samples = false;
  // Gets each piece after its first sample. With it, the model has one thread and half the budget.
  Repeater time;
  // For the model's Probe nodes. Each sees the samples in order.
  Observer observer;
  std::function<uint64_t(const Node&)> observer_bytes;
  // Gets each sample's outputs as the pieces make them, with the sample's place in the selection.
  std::function<absl::Status(size_t, const NamedValue&)> on_output;
  // Called once all samples have been through these nodes.
  std::function<absl::Status(std::span<const Node* const>)> after_piece;
};

struct RunSummary {
  size_t pieces = 0;
  std::vector<std::string> kernels;

  void serialize(auto& archive) { archive(pieces, kernels); }
};

// What it takes to run one sample.
struct RunNeeds {
  uint64_t least_memory = 0;
  const Node* heaviest = nullptr;  // The node that needs that much, if it is over the budget.
  uint64_t scratch_bytes = 0;      // For its outputs, and for the values between pieces.
};

// Which decoder follows an encoder.
enum class Side : bool { kOriginal, kConverted };

class Runner {
 public:
  // Values of `model` stay valid. `settings` and `spill` have to outlive the runner.
  Runner(Model model, const TrialSettings& settings, Spill& spill, Side side = Side::kOriginal);

  const Model& model() const { return model_; }

  absl::StatusOr<RunNeeds> Needs(const Feeds& feeds, const RunOptions& options = {}) const;
  // LIMIT_EXCEEDED unless the heaviest node fits. The error asks for `margin` times what it needs.
  absl::Status CheckFits(const RunNeeds& needs, uint64_t margin = 1) const;

  // Skips feeds that the model has no input for, and casts floats, int32 and int64 to the input's
  // own type. What ONNX Runtime refuses is CANNOT_CONVERT. If the samples have feeds for a
  // follower, its scores are one more output.
  absl::StatusOr<RunSummary> Run(const Selection& samples, const RunOptions& options) const;

 private:
  absl::StatusOr<RunSummary> RunAlone(const Selection& samples, const RunOptions& options) const;

  Side side_;
  Model model_;
  const TrialSettings& settings_;
  Spill& spill_;
};

}  // namespace onnxmill
