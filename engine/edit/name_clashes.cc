#include "engine/edit/name_clashes.h"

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

}  // namespace onnxmill
