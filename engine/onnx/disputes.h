// Where libonnx infers another shape than runtimes give. tests/models/test_shape_audit.py looks for
// further such places.

#pragma once

#include "onnx/defs/schema.h"

namespace onnxmill {

// Before opset 11, inference ignores a negative axis, and runtimes count it from the end. For such
// a node this is the schema of opset 11, which means the same. Null for any other.
const onnx::OpSchema* SchemaForNegativeAxes(const onnx::OpSchema& schema,
                                            const onnx::InferenceContext& node);

// Takes out of what was just inferred the sizes that runtimes do not agree with, and says whether
// there were any.
bool ForgetDisputedSizes(const onnx::OpSchema& schema, onnx::InferenceContext& node);

}  // namespace onnxmill
