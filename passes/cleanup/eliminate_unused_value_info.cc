// Keeps only the value_info that says something new: that of a graph's own intermediate values.

#include "passes/cleanup/cleanup.h"

namespace onnxmill {
namespace {

bool IsNeedless(const Declaration& info) {
  const Value& value = *info.value;
  if (&value.graph() != info.graph) return true;
  // A function has no other place for the types of its inputs and outputs.
  if (info.graph->is_function_body()) return !value.is_defined();
  const Declaration* output = value.declaration(Role::kOutput);
  return value.producer() == nullptr || (output != nullptr && output->proto.has_type());
}

}  // namespace

absl::Status EliminateUnusedValueInfo(Model& model, PassContext& context) {
  for (Graph* graph : model.AllGraphs()) {
    context.Count("value_infos_removed", graph->UndeclareIf(Role::kValueInfo, IsNeedless));
  }
  return absl::OkStatus();
}

PassDescriptor EliminateUnusedValueInfoPass() {
  return {
      .name = "eliminate_unused_value_info",
      .summary = "Remove value_info that no node makes, or that repeats an output.",
      .ignores_operators = true,
      .run = EliminateUnusedValueInfo,
  };
}

}  // namespace onnxmill
