// Removes doc strings, where exporters put stack traces with the paths of someone's machine.

#include <utility>

#include "passes/cleanup/cleanup.h"

namespace onnxmill {

void StripDocStrings(Model& model, bool with_metadata, PassContext& context) {
  // Returns whether it removed anything.
  const auto strip = [&](auto& message, bool metadata_too) {
    int64_t removed = message.has_doc_string() ? 1 : 0;
    context.Count("doc_strings_removed", removed);
    message.clear_doc_string();
    if constexpr (requires { message.metadata_props(); }) {
      if (metadata_too) {
        context.Count("metadata_removed", message.metadata_props_size());
        removed += message.metadata_props_size();
        message.clear_metadata_props();
      }
    }
    return removed > 0;
  };
  strip(model.header(), false);
  for (const auto& function : model.functions()) {
    strip(function->header, with_metadata);
    for (Attribute& attribute : function->defaults) strip(attribute.proto, false);
  }
  for (Graph* graph : model.EveryGraph()) {
    strip(graph->header(), with_metadata);
    for (const Role role : {Role::kInput, Role::kOutput, Role::kValueInfo}) {
      for (Declaration& entry : graph->declarations(role)) strip(entry.proto, with_metadata);
    }
    for (Node& node : graph->nodes()) {
      strip(node.header(), with_metadata);
      for (Attribute& attribute : node.attributes()) strip(attribute.proto, false);
    }
  }
  model.EditTensors([&](Tensor& tensor) {
    onnx::TensorProto header = tensor.header();
    if (strip(header, with_metadata)) tensor = Tensor(std::move(header), tensor.payload());
  });
}

PassDescriptor StripDocStringsPass() {
  return {
      .name = "strip_doc_strings",
      .summary = "Remove every doc string.",
      .options = {{"metadata", OptionType::kBool,
                   "Also remove the metadata of graphs, nodes and values; the model's own stays.",
                   "false"}},
      .ignores_operators = true,
      .run =
          [](Model& model, PassContext& context) {
            StripDocStrings(model, context.options().Bool("metadata"), context);
            return absl::OkStatus();
          },
  };
}

}  // namespace onnxmill
