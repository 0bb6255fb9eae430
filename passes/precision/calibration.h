#pragma once

#include "passes/pass.h"
#include "passes/precision/type_plan.h"

namespace onnxmill {

// Runs the float32 model once on each sample, and keeps the nodes that make or read a value which
// comes near float16's limit. `masks` carry a constant that will be clamped, which does not count.
absl::Status KeepWhatOverflows(const Model& model, const ElementTypes& types, const ValueSet& masks,
                               TypeChange& change, PassContext& context);

}  // namespace onnxmill
