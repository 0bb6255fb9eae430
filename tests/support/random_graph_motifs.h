#pragma once

#include "onnx/onnx_pb.h"

namespace onnxmill {

// A valid model that ONNX Runtime runs, the same for the same seed. It is a row of the patterns
// that `simplify` looks for and of near misses, some inside Ifs. Values in the middle of a pattern
// have further readers or are outputs. Its input `x` is [batch, 4, 4, 4], with a fixed batch or
// not.
onnx::ModelProto RandomMotifs(unsigned seed);

}  // namespace onnxmill
