#pragma once

#include "engine/rewrite/type_plan.h"
#include "engine/samples/samples.h"
#include "passes/pass.h"

namespace onnxmill {

// Runs the float32 model once on each sample, and keeps the nodes that make or read a value which
// comes near float16's limit. The masks of `change` carry a constant that will be clamped, which
// does not count. Without `samples` it takes all of the job's, or makes inputs up.
absl::Status KeepWhatOverflows(const Model& model, const Analysis& analysis, const Samples* samples,
                               TypeChange& change, PassContext& context);

}  // namespace onnxmill
