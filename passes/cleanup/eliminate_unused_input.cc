// Removes the main graph's inputs that nothing reads. Subgraphs and functions get their inputs by
// position, so theirs stay.

#include "engine/analysis/liveness.h"
#include "passes/cleanup/cleanup.h"

namespace onnxmill {

absl::Status EliminateUnusedInput(Model& model, PassContext& context) {
  const Liveness liveness(model);
  Graph& graph = model.graph();
  for (Value* input : graph.inputs()) {
    if (liveness.IsNeeded(input)) continue;
    graph.Undeclare(*input->declaration(Role::kInput));
    context.Count("inputs_removed");
    if (input->is_initializer()) {
      graph.RemoveInitializer(*input);
      context.Count("initializers_removed");
    }
  }
  return absl::OkStatus();
}

PassDescriptor EliminateUnusedInputPass() {
  return {
      .name = "eliminate_unused_input",
      .summary = "Remove inputs that nothing reads, with their defaults.",
      .details =
          "What only a subgraph reads stays, and so does an input that is an output. The "
          "signatures of subgraphs and functions never change.",
      .ignores_operators = true,
      .run = EliminateUnusedInput,
  };
}

}  // namespace onnxmill
