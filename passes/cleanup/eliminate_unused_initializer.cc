// Removes the initializers that nothing reads, and the annotations of values that are gone.

#include "engine/analysis/liveness.h"
#include "passes/cleanup/cleanup.h"

namespace onnxmill {

absl::Status EliminateUnusedInitializer(Model& model, PassContext& context) {
  const Liveness liveness(model);
  for (Graph* graph : model.AllGraphs()) {
    context.Count("annotations_removed", RemoveDeadAnnotations(*graph));
    for (Value* value : graph->initializers()) {
      const bool is_in_signature = value->is_input() && graph->parent() != nullptr;
      if (liveness.IsNeeded(value) || is_in_signature) continue;
      if (value->is_input()) context.Count("inputs_removed");
      graph->RemoveInitializer(*value);
      context.Count("initializers_removed");
    }
  }
  return absl::OkStatus();
}

PassDescriptor EliminateUnusedInitializerPass() {
  return {
      .name = "eliminate_unused_initializer",
      .summary = "Remove initializers that nothing reads.",
      .details =
          "What a subgraph reads, an output returns or a live quantization annotation names "
          "stays; dead annotations go. An unused default goes together with its input.",
      .ignores_operators = true,
      .run = EliminateUnusedInitializer,
  };
}

}  // namespace onnxmill
