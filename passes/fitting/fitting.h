// What the passes that fit a model to a runtime offer to other families.

#pragma once

#include "passes/pass.h"

namespace onnxmill {

// Writes out every node that `filter` rules out. Fails, naming them, if some remain.
absl::Status LowerOperators(Model& model, const OperatorFilter& filter, PassContext& context);

}  // namespace onnxmill
