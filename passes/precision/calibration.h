#pragma once

#include "engine/rewrite/type_plan.h"
#include "passes/pass.h"

namespace onnxmill {

// Runs the float32 model once on each sample, and keeps the nodes that make or read a value which
// comes near float16's limit. `masks` carry a constant that will be clamped, which does not count.
absl::Status KeepWhatOverflows(const Model& model, const Analysis& analysis, const ValueSet& masks,
                               TypeChange& change, PassContext& context);

}  // namespace onnxmill
