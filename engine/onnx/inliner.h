#pragma once

#include "base/error.h"
#include "engine/ir/model.h"

namespace onnxmill {

// The model with each call replaced by its function's body, and without functions. Every function
// has to be at the model's opsets, and none may return one of its inputs: InlineCalls sees to both.
absl::StatusOr<Model> WithFunctionsInlined(const Model& model);

}  // namespace onnxmill
