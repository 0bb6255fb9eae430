#pragma once

#include "onnx/onnx_pb.h"

namespace onnxmill {

// A valid model that ONNX Runtime runs, the same for the same seed. It has nested If and Loop,
// functions with attribute defaults, weights that are shared, captured, unused or in Constants,
// dead nodes, an unused input, and names that collide with those that passes make up. Its inputs
// are `x`, `flag` and `spare`; every float value has the shape [batch, 16] or [16], and a matrix is
// just big enough to be quantized.
onnx::ModelProto RandomGraph(unsigned seed);

}  // namespace onnxmill
