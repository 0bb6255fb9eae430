#include "passes/trial/probes.h"

#include <algorithm>

#include "passes/bridge/runtime.h"

namespace onnxmill {

std::vector<Value*> Activations(const Model& model, const ElementTypes& types, DataType type) {
  std::vector<Value*> values;
  for (const Node* node : NodesInOrder(model)) {
    if (node->is("Constant")) continue;
    std::ranges::copy_if(node->outputs(), std::back_inserter(values), [&](const Value* output) {
      return types.Of(output) == Kind{type} && output->is_used();
    });
  }
  return values;
}

void AddProbes(std::span<Value* const> values, ElementTypes& types, size_t first_id) {
  if (values.empty()) return;
  values.front()->graph().model().Import(kProbeDomain);
  for (auto id = static_cast<int64_t>(first_id); Value* value : values) {
    Graph& graph = value->graph();
    Node& producer = *value->producer();
    Value& unseen = graph.NewValue(value->name());
    types.Set(unseen, *types.Of(value));
    producer.set_output(value->output_index(), &unseen);
    Node& probe = graph.InsertNode(graph.node_after(producer), kProbeOperator, {&unseen}, {value});
    probe.header().set_domain(kProbeDomain);
    probe.SetInt("id", id++);
  }
}

}  // namespace onnxmill
