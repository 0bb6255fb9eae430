// The tidying that quantizers expect, in one step.

#include "passes/cleanup/cleanup.h"
#include "passes/versions/versions.h"

namespace onnxmill {
namespace {

absl::Status RebuildModel(Model& model, PassContext& context) {
  const PassOptions& options = context.options();
  if (options.Has("opset")) {
    ABSL_RETURN_IF_ERROR(ConvertOpset(model, options.Int("opset"), context));
  }
  if (options.Bool("eliminate")) ABSL_RETURN_IF_ERROR(EliminateUnusedProtos(model, context));
  ABSL_RETURN_IF_ERROR(IncludeInitializerToGraphInput(model, context));
  if (options.Bool("rename")) NameNodes(model, false, context);
  if (model.header().producer_name() != options.String("producer")) {
    model.header().set_producer_name(options.String("producer"));
    model.header().clear_producer_version();
    context.Count("producer_set");
  }
  return absl::OkStatus();
}

}  // namespace

PassDescriptor RebuildModelPass() {
  return {
      .name = "rebuild_model",
      .summary = "Clean up, list initializers as inputs, name the nodes and set the producer.",
      .details =
          "Runs convert_opset if asked, eliminate_unused_protos, "
          "include_initializer_to_graph_input and name_nodes. Later weight passes then take "
          "the weights for defaults and skip them, so put those passes first.",
      .options = {{"opset", OptionType::kInt, "Convert to this opset; by default it is kept."},
                  {"eliminate", OptionType::kBool, "Run eliminate_unused_protos.", "true"},
                  {"rename", OptionType::kBool, "Run name_nodes.", "true"},
                  {"producer", OptionType::kString, "The producer's name.", "onnxmill"}},
      .ignores_operators = true,
      .run = RebuildModel,
  };
}

}  // namespace onnxmill
