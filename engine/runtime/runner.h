// Runs a model of any size in bounded memory.
//
//   samples -> piece 1 -> live values -> piece 2 -> ... -> outputs
//
// A piece is loaded, the samples go through it, and it is dropped. The values between two pieces
// wait in scratch space. A model that fits the budget is one piece.

#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "engine/ir/model.h"
#include "engine/runtime/run_options.h"  // IWYU pragma: export
#include "engine/runtime/selection.h"    // IWYU pragma: export
#include "engine/runtime/settings.h"
#include "engine/tensor/spill.h"

namespace onnxmill {

// What it takes to run some samples.
struct RunNeeds {
  uint64_t least_memory = 0;  // 0 if every node is within the budget.
  std::string heaviest;       // The node that needs that much.
  // Scratch space: for one sample's outputs and its values between pieces, and for those values of
  // all the samples.
  uint64_t scratch_of_a_sample = 0;
  uint64_t scratch_of_all = 0;

  // Makes it enough for another run too.
  void Include(const RunNeeds& other);
  // LIMIT_EXCEEDED unless the heaviest node fits. The error asks for `margin` times what it needs.
  absl::Status CheckFits(const RunBudget& budget, uint64_t margin = 1) const;
};

// Which decoder follows an encoder.
enum class Side : bool { kOriginal, kConverted };

class Runner {
 public:
  // Values of `model` stay valid. `settings` and `spill` have to outlive the runner.
  Runner(Model model, const TrialSettings& settings, Spill& spill, Side side = Side::kOriginal);

  const Model& model() const { return model_; }

  // It runs nothing, and of most samples it reads only the sizes.
  absl::StatusOr<RunNeeds> Needs(const Selection& samples, const RunOptions& options = {}) const;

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
