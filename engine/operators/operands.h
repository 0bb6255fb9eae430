// What operators do with their inputs, beyond computing with them.

#pragma once

#include "engine/ir/model.h"

namespace onnxmill {

// Whether shape inference or ONNX Runtime's loader reads this input's value.
bool IsShapeOperand(const Use& use);

// Whether this input decides a shape, an index or a quantization grid.
bool IsSteeringOperand(const Use& use);

// The same, but for the scale of a weight that is quantized already: nothing is rounded to that.
bool NeedsFullPrecision(const Use& use);

// The values that are a shape operand, directly or as the argument of a function. Their tensors
// must stay inside the model at any size.
ValueSet FindShapeOperands(const Model& model);

}  // namespace onnxmill
