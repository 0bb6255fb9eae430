// Removes the main graph's outputs that nothing defines, as cutting nodes out leaves them.

#include <algorithm>

#include "passes/cleanup/cleanup.h"

namespace onnxmill {

absl::Status EliminateUnusedOutput(Model& model, PassContext& context) {
  Graph& graph = model.graph();
  const std::vector<Value*> outputs = graph.outputs();
  if (!outputs.empty() && std::ranges::none_of(outputs, &Value::is_defined)) {
    return Error(Reason::kCannotConvert,
                 "nothing computes any of the model's outputs, so none would be left.\n"
                 "Choose new ones with extract(output=NAME).");
  }
  context.Count("outputs_removed", graph.UndeclareIf(Role::kOutput, [](const Declaration& output) {
    return !output.value->is_defined();
  }));
  return absl::OkStatus();
}

PassDescriptor EliminateUnusedOutputPass() {
  return {
      .name = "eliminate_unused_output",
      .summary = "Remove outputs that nothing computes.",
      .details = "An output that is an input or an initializer stays.",
      .ignores_operators = true,
      .run = EliminateUnusedOutput,
  };
}

}  // namespace onnxmill
