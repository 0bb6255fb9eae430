#pragma once

#include "passes/pass.h"

namespace onnxmill {

// Inlines the model's functions, whose bodies have no types of their own, and refuses a model whose
// opset cannot cast between the two types.
absl::Status PrepareToRetype(Model& model, DataType from, DataType to, PassContext& context);

}  // namespace onnxmill
