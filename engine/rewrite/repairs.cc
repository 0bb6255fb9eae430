#include "engine/rewrite/repairs.h"

#include <algorithm>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_set.h"

namespace onnxmill {
namespace {

using Renames = std::vector<std::pair<Value*, std::string>>;

void FindClashes(const Graph& graph, absl::flat_hash_set<std::string_view>& taken,
                 Renames& renames) {
  // A graph's own values come before those that it absorbed, and so keep their names.
  std::vector<std::string_view> added;
  for (Value* value : graph.values()) {
    if (!value->is_defined()) continue;
    if (taken.insert(value->name()).second) {
      added.emplace_back(value->name());
    } else if (!value->has_fixed_name()) {
      renames.emplace_back(value, graph.model().FreshValueName(value->name()));
    }
  }
  for (const Node& node : graph.node_list()) {
    for (const Graph* subgraph : node.subgraphs()) FindClashes(*subgraph, taken, renames);
  }
  for (const std::string_view name : added) taken.erase(name);
}

// ONNX Runtime refuses a graph in which two nodes have one name.
void RenameNodes(Graph& graph) {
  absl::flat_hash_set<std::string_view> taken;
  for (Node& node : graph.nodes()) {
    if (!node.name().empty() && !taken.insert(node.name()).second) {
      node.header().set_name(graph.model().FreshNodeName(node.name()));
    }
  }
}

}  // namespace

void RenameClashes(Model& model) {
  Renames renames;
  for (Graph* graph : model.AllGraphs()) {
    absl::flat_hash_set<std::string_view> taken;
    if (graph->parent() == nullptr) FindClashes(*graph, taken, renames);
    RenameNodes(*graph);
  }
  model.RenameValues(renames);
}

bool MakeRangeOperandsScalar(Node& node, Analysis& analysis) {
  const auto is_constant = [](const Value* it) { return it != nullptr && it->is_constant(); };
  if (!node.is("Range") || !std::ranges::all_of(node.inputs(), is_constant)) return false;
  std::vector<Value*> lists;
  for (size_t i = 0; i < node.inputs().size(); ++i) {
    Value* input = node.inputs()[i];
    const Tensor list = *input->constant();
    if (list.rank() == 1 && list.dims()[0] == 1 && list.type() != DataType::kString) {
      const Tensor scalar(list.type(), {}, list.payload());
      node.set_input(i, &node.graph().AddConstant(input->name(), scalar));
      lists.push_back(input);
    }
  }
  NodeBuilder(analysis, node).Release(lists);
  return !lists.empty();
}

absl::flat_hash_set<const Node*> NodesThatHideAFault(const Analysis& analysis) {
  std::vector<const Node*> pending = analysis.rejected();
  std::erase_if(pending, [](const Node* node) {
    return node->is_removed() || node->graph().parent() == nullptr;
  });
  absl::flat_hash_set<const Node*> nodes;
  while (!pending.empty()) {
    const std::vector<Value*> read = ReadBy(*pending.back());
    pending.pop_back();
    for (const Value* value : read) {
      const Node* producer = value != nullptr ? value->producer() : nullptr;
      if (producer != nullptr && nodes.insert(producer).second) pending.push_back(producer);
    }
  }
  return nodes;
}

}  // namespace onnxmill
