// Replaces each call of one of the model's own functions with the function's body.

#include "engine/rewrite/inlining.h"
#include "passes/versions/opset_converter.h"
#include "passes/versions/versions.h"

namespace onnxmill {

absl::Status InlineFunctions(Model& model, PassContext& context) {
  for (const auto& function : model.functions()) {
    if (function->body->opset() != 0) model.ImportDefaultDomain();
  }
  ABSL_RETURN_IF_ERROR(ConvertFunctions(model, model.opset(), context));
  return InlineCalls(model, context);
}

PassDescriptor InlineFunctionsPass() {
  return {
      .name = "inline_functions",
      .summary = "Replace each call of one of the model's own functions with its body.",
      .details =
          "Attribute defaults apply, and the functions' imports move to the model. It refuses "
          "if the result would have more than 1,000,000 nodes.",
      .run = InlineFunctions,
  };
}

}  // namespace onnxmill
