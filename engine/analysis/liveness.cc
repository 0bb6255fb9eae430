#include "engine/analysis/liveness.h"

#include <algorithm>

namespace onnxmill {
namespace {

bool IsComputedOrRead(const Value* value) {
  return value->producer() != nullptr || value->is_used();
}

}  // namespace

Liveness::Liveness(const Model& model) {
  for (const Graph* graph : model.AllGraphs()) {
    for (const Annotation& annotation : graph->annotations()) {
      pinned_.insert(annotation.value);
      for (const Value* parameter : annotation.parameters) {
        pinned_.insert(parameter);
        annotated_[parameter].push_back(annotation.value);
      }
    }
    for (const Node& node : graph->node_list()) {
      if (node.header().device_configurations().empty()) continue;
      pinned_.insert(node.inputs().begin(), node.inputs().end());
      pinned_.insert(node.outputs().begin(), node.outputs().end());
    }
  }
}

bool Liveness::IsNeeded(const Value* value) const {
  if (value == nullptr) return false;
  if (value->is_used() || value->is_shadowed() || value->is_trained()) return true;
  const auto annotated = annotated_.find(value);
  return annotated != annotated_.end() && std::ranges::any_of(annotated->second, IsComputedOrRead);
}

int64_t RemoveDeadAnnotations(Graph& graph) {
  return static_cast<int64_t>(std::erase_if(graph.annotations(), [](const Annotation& annotation) {
    return !IsComputedOrRead(annotation.value);
  }));
}

std::vector<Value*> ReadBy(const Node& node) {
  std::vector<Value*> read(node.inputs().begin(), node.inputs().end());
  for (Graph* subgraph : node.subgraphs()) {
    for (const Graph* graph : subgraph->WithSubgraphs()) {
      for (const Node& inner : graph->node_list()) {
        read.insert(read.end(), inner.inputs().begin(), inner.inputs().end());
      }
    }
  }
  return read;
}

}  // namespace onnxmill
