// The user's samples, as a lossy pass uses them.

#pragma once

#include <optional>

#include "engine/samples/samples.h"
#include "passes/pass.h"

namespace onnxmill {

struct SplitSamples {
  Samples calibration;
  // If the pass has an accuracy limit: every other sample, which only that limit sees.
  std::optional<Samples> held_out;
};

// Refuses samples that are all empty. With `takes_ranges`, for a pass that works out grids from
// them, it also refuses one that holds a NaN or an infinity.
absl::StatusOr<SplitSamples> ReadSamples(const Model& model, bool takes_ranges,
                                         PassContext& context);

// The status of a run of a pass's input, with words that say so if ONNX Runtime refused or crashed.
absl::Status OnSamples(const absl::Status& status);

}  // namespace onnxmill
