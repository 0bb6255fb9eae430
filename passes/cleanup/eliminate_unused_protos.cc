#include "passes/cleanup/cleanup.h"

namespace onnxmill {

absl::Status EliminateUnusedProtos(Model& model, PassContext& context) {
  // Outputs first: a dangling one can be all that keeps an annotation alive.
  ABSL_RETURN_IF_ERROR(EliminateUnusedOutput(model, context));
  ABSL_RETURN_IF_ERROR(EliminateUnusedInitializer(model, context));
  ABSL_RETURN_IF_ERROR(EliminateUnusedInput(model, context));
  return EliminateUnusedValueInfo(model, context);
}

PassDescriptor EliminateUnusedProtosPass() {
  return {
      .name = "eliminate_unused_protos",
      .summary = "Remove unused initializers, inputs, outputs and value_info.",
      .details =
          "All four eliminate_unused passes. Put eliminate_dead_nodes first to remove what "
          "only dead nodes read.",
      .ignores_operators = true,
      .run = EliminateUnusedProtos,
  };
}

}  // namespace onnxmill
