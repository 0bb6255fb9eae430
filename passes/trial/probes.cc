#include "passes/trial/probes.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "passes/bridge/runtime.h"
#include "passes/tensor/kernels.h"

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
  OpsetImports& imports = *values.front()->graph().model().header().mutable_opset_import();
  if (std::ranges::count(imports, kProbeDomain, &onnx::OperatorSetIdProto::domain) == 0) {
    onnx::OperatorSetIdProto& import = *imports.Add();
    import.set_domain(kProbeDomain);
    import.set_version(1);
  }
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

float LargestBelow(std::span<const float> values, float limit) {
  float largest = std::bit_cast<float>(MaxMagnitudeBits(values));
  if (largest < limit) return largest;
  largest = 0;
  for (const float value : values) {
    if (std::abs(value) < limit) largest = std::max(largest, std::abs(value));
  }
  return largest;
}

}  // namespace onnxmill
