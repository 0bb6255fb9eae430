// Removes the nodes that no output depends on, then the functions and imports that nothing uses.

#include <algorithm>
#include <ranges>

#include "absl/container/flat_hash_set.h"
#include "engine/analysis/liveness.h"
#include "passes/cleanup/cleanup.h"

namespace onnxmill {
namespace {

using Domains = absl::flat_hash_set<std::string>;

// Going backwards, a node's readers are settled before the node, in subgraphs too.
void RemoveDeadNodes(Graph& graph, const Liveness& liveness, PassContext& context) {
  const auto is_needed = [&](const Value* value) { return liveness.IsNeeded(value); };
  std::vector<Node*> nodes;
  for (Node& node : graph.nodes()) nodes.push_back(&node);
  for (Node* node : nodes | std::views::reverse) {
    // A node without outputs can only be there for its side effect.
    if (node->outputs().empty() || std::ranges::any_of(node->outputs(), is_needed)) {
      for (Graph* subgraph : node->subgraphs()) RemoveDeadNodes(*subgraph, liveness, context);
    } else {
      graph.RemoveNode(*node);
      context.Count("nodes_removed");
    }
  }
}

absl::flat_hash_set<const Function*> CalledFunctions(const Model& model) {
  absl::flat_hash_map<const Function*, std::vector<const Function*>> callees;
  for (const Graph* graph : model.EveryGraph()) {
    for (const Node& node : graph->node_list()) {
      if (const Function* callee = model.callee(node)) callees[graph->function()].push_back(callee);
    }
  }
  absl::flat_hash_set<const Function*> called;
  for (std::vector<const Function*> pending = {nullptr}; !pending.empty();) {
    const Function* caller = pending.back();
    pending.pop_back();
    for (const Function* callee : callees[caller]) {
      if (called.insert(callee).second) pending.push_back(callee);
    }
  }
  return called;
}

// The default domain always stays: it gives the model its opset.
int RemoveImports(OpsetImports& imports, const Domains& used) {
  const auto is_unused = [&](const onnx::OperatorSetIdProto& import) {
    return !IsDefaultDomain(import.domain()) && !used.contains(import.domain());
  };
  // A model without any import does not load.
  if (std::ranges::all_of(imports, is_unused)) return 0;
  return static_cast<int>(google::protobuf::erase_if(imports, is_unused));
}

void RemoveUnusedImports(Model& model, PassContext& context) {
  Domains anywhere;
  absl::flat_hash_map<const Function*, Domains> in_function;
  for (const Graph* graph : model.EveryGraph()) {
    for (const Node& node : graph->node_list()) {
      anywhere.insert(node.domain());
      in_function[graph->function()].insert(node.domain());
    }
  }
  context.Count("imports_removed", RemoveImports(*model.header().mutable_opset_import(), anywhere));
  for (const auto& function : model.functions()) {
    context.Count("imports_removed", RemoveImports(*function->header.mutable_opset_import(),
                                                   in_function[function.get()]));
  }
}

}  // namespace

absl::Status EliminateDeadNodes(Model& model, PassContext& context) {
  const Liveness liveness(model);
  RemoveDeadNodes(model.graph(), liveness, context);
  for (const auto& function : model.functions()) {
    RemoveDeadNodes(*function->body, liveness, context);
  }

  const absl::flat_hash_set<const Function*> called = CalledFunctions(model);
  context.Count("functions_removed", model.RemoveFunctionsIf([&](const Function& function) {
    return !called.contains(&function);
  }));
  RemoveUnusedImports(model, context);
  return absl::OkStatus();
}

PassDescriptor EliminateDeadNodesPass() {
  return {
      .name = "eliminate_dead_nodes",
      .summary = "Remove nodes that no output depends on, and unused functions and imports.",
      .details = "The weights and inputs that they read stay until eliminate_unused_protos.",
      .run = EliminateDeadNodes,
  };
}

}  // namespace onnxmill
