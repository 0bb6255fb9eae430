#pragma once

#include "engine/ir/model.h"
#include "engine/operators/operands.h"

namespace onnxmill {

// The values that decide a shape, an index or a quantization grid, where the smallest rounding can
// change a result outright. Lossy passes leave them alone.
//
// They are traced back from the steering operands, through subgraphs and functions. The trace stops
// at operators that take only a shape, and at those that apply real weights.
ValueSet FindSteeringValues(const Model& model, bool (*steers)(const Use&) = IsSteeringOperand);

// Whether the trace stops at this node: its outputs may steer, but its inputs do not.
bool EndsSteering(const Node& node);

}  // namespace onnxmill
