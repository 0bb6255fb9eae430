// Records the type and shape of every value that ONNX can work out.

#include "passes/bridge/inference.h"
#include "passes/pass.h"

namespace onnxmill {
namespace {

absl::Status InferShapes(Model& model, PassContext& context) {
  const InferenceOptions options = {.strict = context.options().Bool("strict"),
                                    .propagate_data = context.options().Bool("propagate_data")};
  ABSL_ASSIGN_OR_RETURN(const int64_t changed, InferTypes(model, options));
  context.Count("types_recorded", changed);
  return absl::OkStatus();
}

}  // namespace

PassDescriptor InferShapesPass() {
  return {
      .name = "infer_shapes",
      .summary = "Record the type and shape of every value that ONNX can work out.",
      .details =
          "Covers the main graph and its subgraphs, and looks through functions. Unknown "
          "operators keep the types that the model declares for them. The default of an "
          "input is not taken for its value, and a dimension of -1 counts as unknown.",
      .options = {{"strict", OptionType::kBool,
                   "Fail on a node that cannot be inferred, instead of skipping it.", "false"},
                  {"propagate_data", OptionType::kBool,
                   "Follow shape arithmetic, such as Shape, Gather and Concat into Reshape.",
                   "false"}},
      .run = InferShapes,
  };
}

}  // namespace onnxmill
