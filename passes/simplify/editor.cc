#include "passes/simplify/editor.h"

#include <algorithm>
#include <utility>

namespace onnxmill {

bool TakesInitializers(const Graph& graph) {
  return graph.function() == nullptr &&
         (graph.parent() == nullptr || graph.model().ir_version() >= 4);
}

bool CanBeInitializer(const Value& value) {
  // Not every runtime lets a subgraph return an initializer.
  return TakesInitializers(value.graph()) &&
         (value.graph().parent() == nullptr || !value.is_output());
}

bool CanSee(const Graph& graph, const Value& value) {
  if (&value.graph() == &graph) return value.is_defined();
  return graph.parent() != nullptr && CanSee(graph.parent()->graph(), value);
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

Editor::Editor(const Model& model, uint64_t max_growth) : max_growth_(max_growth) {
  for (const Graph* graph : model.AllGraphs()) {
    for (const Annotation& annotation : graph->annotations()) {
      pinned_.insert(annotation.value);
      pinned_.insert(annotation.parameters.begin(), annotation.parameters.end());
    }
    for (const Node& node : graph->node_list()) {
      if (node.header().device_configurations().empty()) continue;
      pinned_.insert(node.inputs().begin(), node.inputs().end());
      pinned_.insert(node.outputs().begin(), node.outputs().end());
    }
  }
}

bool Editor::CanReplace(const Value& value, const Value& other) const {
  return !IsKept(value) || (value.producer() != nullptr && other.producer() != nullptr &&
                            &other.graph() == &value.graph() && !IsKept(other));
}

void Editor::Replace(Value& value, Value& other) const {
  if (!IsKept(value)) return value.MoveUsesTo(other);
  other.MoveUsesTo(value);
  other.DropValueInfo();
  value.producer()->set_output(value.output_index(), nullptr);
  other.producer()->set_output(other.output_index(), &value);
}

void Editor::MakeConstant(Value& value, Tensor content) {
  Graph& graph = value.graph();
  Node& producer = *value.producer();
  producer.set_output(value.output_index(), nullptr);
  if (CanBeInitializer(value)) {
    value.DropValueInfo();
    graph.SetInitializer(value, std::move(content));
  } else {
    graph.InsertNode(&producer, "Constant", {}, {&value}).SetTensor("value", std::move(content));
  }
}

int64_t Editor::Release(std::vector<Value*> values) const {
  int64_t removed = 0;
  while (!values.empty()) {
    Value* value = values.back();
    values.pop_back();
    if (value == nullptr || IsNeeded(value)) continue;
    Graph& graph = value->graph();
    if (Node* node = value->producer()) {
      if (std::ranges::any_of(node->outputs(), [&](const Value* it) { return IsNeeded(it); })) {
        continue;
      }
      std::ranges::copy(ReadBy(*node), std::back_inserter(values));
      graph.RemoveNode(*node);
      ++removed;
    } else if (value->is_initializer() && !value->is_overridable() &&
               (!value->is_input() || graph.parent() == nullptr)) {
      value->DropValueInfo();
      graph.RemoveInitializer(*value);
      ++removed;
    }
  }
  return removed;
}

void Editor::Remove(Node& node) const {
  std::vector<Value*> read = ReadBy(node);
  node.graph().RemoveNode(node);
  Release(std::move(read));
}

// What the model has shrunk by is not there to be spent, but it makes up for earlier growth.
void Editor::Grow(int64_t bytes) {
  growth_ = std::max<int64_t>(0, static_cast<int64_t>(growth_) + bytes);
}

}  // namespace onnxmill
