// What to_float16 and to_bfloat16 share.

#pragma once

#include <vector>

#include "passes/pass.h"

namespace onnxmill {

// keep_io, keep_op and keep_node.
std::vector<OptionDescriptor> NarrowingOptions();

// Makes a float32 model compute in `half` wherever that is safe.
absl::Status Narrow(Model& model, DataType half, bool calibrate, PassContext& context);

}  // namespace onnxmill
