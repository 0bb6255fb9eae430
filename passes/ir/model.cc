#include "passes/ir/model.h"

#include <algorithm>
#include <array>
#include <utility>

namespace onnxmill {
namespace {

// For each IR version from 3 on, the first opset that was released with it.
constexpr auto kFirstOpsets = std::to_array<int64_t>({7, 9, 10, 11, 12, 15, 19, 21, 23, 24, 25});

void VisitTensors(const SparseTensor& sparse, absl::FunctionRef<void(const Tensor&)> visit) {
  if (sparse.values) visit(*sparse.values);
  if (sparse.indices) visit(*sparse.indices);
}

void VisitTensors(const std::vector<Attribute>& attributes,
                  absl::FunctionRef<void(const Tensor&)> visit) {
  for (const Attribute& attribute : attributes) {
    std::ranges::for_each(attribute.tensors, visit);
    for (const SparseTensor& sparse : attribute.sparse_tensors) VisitTensors(sparse, visit);
  }
}

}  // namespace

int64_t DefaultOpset(const OpsetImports& imports) {
  int64_t version = 0;
  for (const onnx::OperatorSetIdProto& import : imports) {
    if (IsDefaultDomain(import.domain())) version = import.version();
  }
  return version;
}

void CollectGraphs(Graph& graph, std::vector<Graph*>& graphs) {
  graphs.push_back(&graph);
  for (const Node& node : graph.node_list()) {
    for (Graph* subgraph : node.subgraphs()) CollectGraphs(*subgraph, graphs);
  }
}

Model& Model::operator=(Model&& other) noexcept {
  header_ = std::move(other.header_);
  graph_ = std::move(other.graph_);
  functions_ = std::move(other.functions_);
  functions_by_key_ = std::move(other.functions_by_key_);
  training_ = std::move(other.training_);
  value_names_ = std::move(other.value_names_);
  node_names_ = std::move(other.node_names_);
  if (graph_ != nullptr) {
    for (Graph* graph : EveryGraph()) graph->model_ = this;
  }
  return *this;
}

int64_t Model::opset() const {
  // Imports came with IR 3.
  return header_.opset_import().empty() ? 1 : DefaultOpset(header_.opset_import());
}

void Model::ImportDefaultDomain() {
  if (opset() != 0) return;
  int64_t version = kFirstOpsets[std::clamp<int64_t>(ir_version() - 3, 0, kFirstOpsets.size() - 1)];
  // The checker wants the model and its functions to agree.
  for (const auto& function : functions_) {
    if (function->body->opset() != 0) version = function->body->opset();
  }
  onnx::OperatorSetIdProto& import = *header_.add_opset_import();
  import.set_domain("");
  import.set_version(version);
}

Function* Model::callee(const Node& node) const {
  const auto found =
      functions_by_key_.find(FunctionKey(node.domain(), node.op_type(), node.header().overload()));
  return found == functions_by_key_.end() ? nullptr : found->second;
}

std::vector<Graph*> Model::AllGraphs() const {
  std::vector<Graph*> graphs;
  CollectGraphs(*graph_, graphs);
  for (const auto& function : functions_) CollectGraphs(*function->body, graphs);
  return graphs;
}

std::vector<Graph*> Model::EveryGraph() const {
  std::vector<Graph*> graphs = AllGraphs();
  for (const TrainingInfo& training : training_) {
    if (training.initialization) CollectGraphs(*training.initialization, graphs);
    if (training.algorithm) CollectGraphs(*training.algorithm, graphs);
  }
  for (const auto& function : functions_) {
    for (const Attribute& attribute : function->defaults) {
      for (const auto& graph : attribute.graphs) CollectGraphs(*graph, graphs);
    }
  }
  return graphs;
}

NodeRange Model::AllNodes(std::string_view op_type) const {
  std::vector<Node*> nodes;
  for (Graph* graph : AllGraphs()) {
    for (Node& node : graph->nodes_) {
      if (op_type.empty() || node.is(op_type)) nodes.push_back(&node);
    }
  }
  return NodeRange(std::move(nodes));
}

void Model::ForEachTensor(absl::FunctionRef<void(const Tensor&)> visit) const {
  for (const Graph* graph : EveryGraph()) {
    for (const Value* value : graph->initializers()) {
      if (const std::optional<Tensor>& tensor = value->initializer()) visit(*tensor);
      if (const SparseTensor* sparse = value->sparse_initializer()) VisitTensors(*sparse, visit);
    }
    for (const Node& node : graph->nodes_) VisitTensors(node.attributes(), visit);
  }
  for (const auto& function : functions_) VisitTensors(function->defaults, visit);
}

std::string Model::FreshValueName(std::string_view hint) {
  if (!value_names_) {
    value_names_.emplace().Take("");
    for (const Graph* graph : EveryGraph()) {
      for (const auto& value : graph->values_) value_names_->Take(value->name());
    }
  }
  return value_names_->Fresh(hint);
}

std::string Model::FreshNodeName(std::string_view hint) {
  if (!node_names_) {
    node_names_.emplace().Take("");
    for (const Graph* graph : EveryGraph()) {
      for (const Node& node : graph->nodes_) node_names_->Take(node.name());
    }
  }
  return node_names_->Fresh(hint);
}

}  // namespace onnxmill
