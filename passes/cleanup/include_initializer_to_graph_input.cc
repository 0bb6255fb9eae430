// Lists the main graph's initializers as inputs, as IR 3 did and some tools still expect.

#include "passes/cleanup/cleanup.h"

namespace onnxmill {

absl::Status IncludeInitializerToGraphInput(Model& model, PassContext& context) {
  Graph& graph = model.graph();
  for (Value* value : graph.initializers()) {
    const std::optional<Tensor>& tensor = value->initializer();
    if (!tensor || value->is_input()) continue;
    graph.Declare(Role::kInput, *value, InfoFor(*tensor));
    context.Count("inputs_added");
  }
  return absl::OkStatus();
}

PassDescriptor IncludeInitializerToGraphInputPass() {
  return {
      .name = "include_initializer_to_graph_input",
      .summary = "List every initializer of the main graph as an input too.",
      .details =
          "From IR 4 on, that makes them defaults which a caller may override, so runtimes "
          "stop folding them and later weight passes leave them alone.",
      .ignores_operators = true,
      .run = IncludeInitializerToGraphInput,
  };
}

}  // namespace onnxmill
