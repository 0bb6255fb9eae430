// Names each node by its operator and its place: Conv_0, Relu_1, ...

#include "passes/cleanup/cleanup.h"

namespace onnxmill {

void NameNodes(Model& model, bool only_missing, PassContext& context) {
  // The count runs on through subgraphs and functions, so no two of these names are alike.
  for (size_t index = 0; Node& node : model.AllNodes()) {
    const std::string name = absl::StrCat(node.op_type(), "_", index++);
    if (only_missing ? !node.name().empty() : node.name() == name) continue;
    node.header().set_name(only_missing ? model.FreshNodeName(name) : name);
    context.Count("nodes_named");
  }
}

PassDescriptor NameNodesPass() {
  return {
      .name = "name_nodes",
      .summary = "Name each node by its operator and its place, such as Conv_0.",
      .details = "The count runs through the main graph, then its subgraphs, then the functions.",
      .options = {{"only_missing", OptionType::kBool, "Keep the names that nodes have.", "false"}},
      .ignores_operators = true,
      .run =
          [](Model& model, PassContext& context) {
            NameNodes(model, context.options().Bool("only_missing"), context);
            return absl::OkStatus();
          },
  };
}

}  // namespace onnxmill
