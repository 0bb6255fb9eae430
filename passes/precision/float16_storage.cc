#include "passes/precision/float16_storage.h"

namespace onnxmill {

bool CanCastIn(const Graph& graph, PassContext& context) {
  // Before opset 6, Cast names its type in a string, and ONNX Runtime has no kernel for that.
  if (graph.opset() == 0 || graph.opset() >= 6) return true;
  if (context.counter("skipped_old_opset") == 0) {
    context.Warn(
        "nothing is compressed below opset 6, which has no Cast that ONNX Runtime runs. "
        "Put convert_opset first.");
  }
  context.Note("skipped_old_opset");
  return false;
}

std::vector<StorageCandidate> FloatInitializers(const Model& model) {
  std::vector<StorageCandidate> found;
  for (const Graph* graph : model.AllGraphs()) {
    for (Value* value : graph->initializers()) {
      const std::optional<Tensor>& tensor = value->initializer();
      if (tensor && tensor->type() == DataType::kFloat) found.push_back({value, *tensor});
    }
  }
  return found;
}

std::vector<PayloadPtr> PayloadsOf(const std::vector<StorageCandidate>& candidates) {
  std::vector<PayloadPtr> payloads;
  payloads.reserve(candidates.size());
  for (const StorageCandidate& candidate : candidates) {
    payloads.push_back(candidate.tensor.payload());
  }
  return payloads;
}

Node& Float16Storage::Store(const StorageCandidate& candidate, std::string_view suffix) {
  Value& value = *candidate.value;
  Graph& graph = value.graph();
  Builder builder = Builder::After(
      analysis_, value, first_nodes_.try_emplace(&graph, graph.first_node()).first->second);
  Value& stored = graph.Displace(value, absl::StrCat(value.name(), suffix),
                                 rounded_.Of(candidate.tensor, value.name()));
  return builder.Define(value, "Cast", {&stored}, {{"to", DataType::kFloat}});
}

}  // namespace onnxmill
