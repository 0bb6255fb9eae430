// What ONNX's schemas allow, and ONNX Runtime does not run.

#pragma once

#include "engine/ir/node.h"

namespace onnxmill {

// Whether ONNX Runtime fails to load or run the node in float16.
bool LacksFloat16Kernel(const Node& node);
// The same for int32, where it has int64.
bool LacksInt32Kernel(const Node& node);

}  // namespace onnxmill
