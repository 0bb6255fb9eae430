// Operators written out in simpler ones.

#pragma once

#include "base/error.h"
#include "engine/rewrite/builder.h"

namespace onnxmill {

// A parameter that an operator needs where the model has none.
Tensor Filled(float value, DataType type, const Ints& dims);

// Rewrites the builder's node, which does the last step and so keeps its name and its output. The
// message of a CANNOT_CONVERT error is a clause that says why not, such as "its axes are not
// known".
absl::Status Decompose(NodeBuilder& builder);

}  // namespace onnxmill
