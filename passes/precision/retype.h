// Changes a model from one floating-point type to another.

#pragma once

#include "passes/pass.h"
#include "passes/precision/type_plan.h"

namespace onnxmill {

// Inlines the model's functions, whose bodies have no types of their own, and refuses a model whose
// opset cannot cast between the two.
absl::Status PrepareToRetype(Model& model, DataType from, DataType to, PassContext& context);

// Retypes nodes, constants, attributes and declarations, and puts one Cast on each value that is
// read in another type than it is made in. `types` follows.
void Retype(Model& model, ElementTypes& types, TypeChange change, PassContext& context);

// Removes each Cast of `type` to `type`.
void RemoveIdleCasts(Model& model, const ElementTypes& types, DataType type, PassContext& context);

}  // namespace onnxmill
