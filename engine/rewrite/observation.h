// Shows a pass the values inside its model, while samples go through a copy of it.

#pragma once

#include <span>

#include "engine/rewrite/edit_context.h"
#include "engine/runtime/runner.h"

namespace onnxmill {

// A runner whose observer sees each of `values` as float32, with its index for an id. They are
// float32 or float16, and distinct. All arithmetic is float32, so that no result depends on where
// the model is cut. The model has no functions.
absl::StatusOr<Runner> Observing(const Model& model, std::span<const Value* const> values,
                                 const TrialSettings& settings, Spill& spill);

}  // namespace onnxmill
