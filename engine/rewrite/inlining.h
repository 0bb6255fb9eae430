#pragma once

#include "base/error.h"
#include "engine/ir/model.h"
#include "engine/rewrite/edit_context.h"

namespace onnxmill {

// Replaces each call of one of the model's own functions with the function's body. As in ONNX
// Runtime, the body's nodes then have the model's opsets.
absl::Status InlineCalls(Model& model, EditContext& context);

}  // namespace onnxmill
