// What operators do with their inputs, beyond computing with them.

#pragma once

#include "absl/container/flat_hash_set.h"
#include "passes/ir/model.h"

namespace onnxmill {

using ValueSet = absl::flat_hash_set<const Value*>;

// Whether shape inference, the version converter or ONNX Runtime's loader reads this input's value.
bool IsShapeOperand(const Use& use);

// Whether this input decides a shape, an index or a quantization grid.
bool IsSteeringOperand(const Use& use);

// The values that are a shape operand, directly or as the argument of a function. Their tensors
// must stay inside the model at any size.
ValueSet FindShapeOperands(const Model& model);

}  // namespace onnxmill
