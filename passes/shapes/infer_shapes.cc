// Records the type and shape of every value that ONNX can work out.

#include <algorithm>

#include "engine/onnx/records.h"
#include "engine/rewrite/input_repairs.h"
#include "passes/pass.h"

namespace onnxmill {
namespace {

void Record(Value& value, const onnx::TypeProto& type, PassContext& context) {
  Graph& graph = value.graph();
  if (value.producer() != nullptr && value.declarations().empty()) {
    graph.Declare(Role::kValueInfo, value, {});
  }
  for (Declaration* entry : value.declarations()) {
    const bool is_fed = entry->role == Role::kInput && graph.parent() == nullptr;
    if (is_fed || entry->graph != &graph) continue;
    if (entry->proto.type().SerializeAsString() == type.SerializeAsString()) continue;
    *entry->proto.mutable_type() = type;
    context.Count("types_recorded");
  }
}

absl::Status InferShapes(Model& model, PassContext& context) {
  CorrectRecords(model, context);
  const InferenceOptions options = {.strict = context.options().Bool("strict"),
                                    .propagate_data = context.options().Bool("propagate_data")};
  ABSL_ASSIGN_OR_RETURN(const Records types, InferRecords(model, options));
  const auto record = [&](Value* value) {
    if (const onnx::TypeProto* type = types.Of(value)) Record(*value, *type, context);
  };
  for (const Graph* graph : model.AllGraphs()) {
    std::ranges::for_each(graph->inputs(), record);
    std::ranges::for_each(graph->initializers(), record);
    for (const Node& node : graph->node_list()) std::ranges::for_each(node.outputs(), record);
  }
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
          "input is not taken for its value, and a dimension of -1 counts as unknown. Stale "
          "records are corrected first, and a size on which ONNX and runtimes disagree is left "
          "open.",
      .options = {{"strict", OptionType::kBool,
                   "Fail on a node that cannot be inferred, instead of skipping it.", "false"},
                  {"propagate_data", OptionType::kBool,
                   "Follow shape arithmetic, such as Shape, Gather and Concat into Reshape.",
                   "false"}},
      .run = InferShapes,
  };
}

}  // namespace onnxmill
