#include "engine/ir/model.h"

#include <algorithm>
#include <utility>

#include "engine/ir/opsets.h"

namespace onnxmill {
namespace {

using Edit = absl::FunctionRef<void(Tensor&)>;

void EditSparse(SparseTensor& sparse, Edit edit) {
  if (sparse.values) edit(*sparse.values);
  if (sparse.indices) edit(*sparse.indices);
}

void EditAttributes(std::vector<Attribute>& attributes, Edit edit) {
  for (Attribute& attribute : attributes) {
    std::ranges::for_each(attribute.tensors, edit);
    for (SparseTensor& sparse : attribute.sparse_tensors) EditSparse(sparse, edit);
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

Model& Model::operator=(Model&& other) noexcept {
  header_ = std::move(other.header_);
  graph_ = std::move(other.graph_);
  functions_ = std::move(other.functions_);
  functions_by_key_ = std::move(other.functions_by_key_);
  training_ = std::move(other.training_);
  flaws_ = std::move(other.flaws_);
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
  int64_t version = FirstOpsetOfIrVersion(ir_version());
  // The checker wants the model and its functions to agree.
  for (const auto& function : functions_) {
    if (function->body->opset() != 0) version = function->body->opset();
  }
  onnx::OperatorSetIdProto& import = *header_.add_opset_import();
  import.set_domain("");
  import.set_version(version);
}

void Model::Import(std::string_view domain) {
  if (std::ranges::count(header_.opset_import(), domain, &onnx::OperatorSetIdProto::domain) > 0) {
    return;
  }
  onnx::OperatorSetIdProto& import = *header_.add_opset_import();
  import.set_domain(domain);
  import.set_version(1);
}

void Model::SetMetadata(std::string_view key, std::string_view value) {
  auto& entries = *header_.mutable_metadata_props();
  const auto found = std::ranges::find(entries, key, &onnx::StringStringEntryProto::key);
  onnx::StringStringEntryProto& entry = found != entries.end() ? *found : *entries.Add();
  entry.set_key(key);
  entry.set_value(value);
}

int64_t Model::RemoveFunctionsIf(absl::FunctionRef<bool(const Function&)> should_go) {
  absl::erase_if(functions_by_key_, [&](const auto& entry) { return should_go(*entry.second); });
  return static_cast<int64_t>(
      std::erase_if(functions_, [&](const auto& function) { return should_go(*function); }));
}

int64_t Model::RemoveTraining() {
  for (const TrainingInfo& training : training_) {
    for (Graph* graph : {training.initialization.get(), training.algorithm.get()}) {
      if (graph != nullptr) graph->Detach();
    }
  }
  for (const auto& value : graph_->values_) value->trained_ = false;
  return std::ssize(std::exchange(training_, {}));
}

Function* Model::callee(const Node& node) const {
  const auto found =
      functions_by_key_.find(FunctionKey(node.domain(), node.op_type(), node.header().overload()));
  return found == functions_by_key_.end() ? nullptr : found->second;
}

std::vector<Graph*> Model::AllGraphs() const {
  std::vector<Graph*> graphs;
  graph_->AppendWithSubgraphs(graphs);
  for (const auto& function : functions_) function->body->AppendWithSubgraphs(graphs);
  return graphs;
}

std::vector<Graph*> Model::EveryGraph() const {
  std::vector<Graph*> graphs = AllGraphs();
  for (const TrainingInfo& training : training_) {
    if (training.initialization) training.initialization->AppendWithSubgraphs(graphs);
    if (training.algorithm) training.algorithm->AppendWithSubgraphs(graphs);
  }
  for (const auto& function : functions_) {
    for (const Attribute& attribute : function->defaults) {
      for (const auto& graph : attribute.graphs) graph->AppendWithSubgraphs(graphs);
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

uint64_t Model::node_count() const {
  uint64_t count = 0;
  for (const Graph* graph : AllGraphs()) count += graph->node_count();
  return count;
}

uint64_t Model::tensor_bytes() const {
  uint64_t bytes = 0;
  ForEachTensor([&](const Tensor& tensor) { bytes += tensor.byte_size(); });
  return bytes;
}

void Model::ForEachTensor(absl::FunctionRef<void(const Tensor&)> visit) const {
  const_cast<Model*>(this)->EditTensors(visit);
}

void Model::EditTensors(Edit edit) {
  for (Graph* graph : EveryGraph()) {
    for (Value* value : graph->initializers()) {
      if (value->initializer_) edit(*value->initializer_);
      if (value->sparse_initializer_) EditSparse(*value->sparse_initializer_, edit);
    }
    for (Node& node : graph->nodes_) EditAttributes(node.attributes(), edit);
  }
  for (const auto& function : functions_) EditAttributes(function->defaults, edit);
}

NameSet& Model::value_names() {
  if (!value_names_) {
    value_names_.emplace().Take("");
    for (const Graph* graph : EveryGraph()) {
      for (const Value* value : graph->values()) value_names_->Take(value->name());
      for (const Annotation& annotation : graph->annotations()) {
        value_names_->Take(annotation.value->name());
      }
    }
  }
  return *value_names_;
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

void Model::ForgetNames() {
  value_names_.reset();
  node_names_.reset();
}

void Model::RenameValues(std::span<const std::pair<Value*, std::string>> renames) {
  // A few fields outside the graph's structure hold names too.
  absl::flat_hash_map<std::string, std::string> new_names;
  for (const auto& [value, name] : renames) {
    new_names.try_emplace(std::exchange(value->name_, name), name);
    TakeValueName(name);
  }
  const auto update = [&](std::string* name) {
    if (const auto found = new_names.find(*name); found != new_names.end()) *name = found->second;
  };
  for (Node& node : AllNodes()) {
    if (node.graph().function() != nullptr) continue;
    for (auto& configuration : *node.header().mutable_device_configurations()) {
      for (auto& spec : *configuration.mutable_sharding_spec()) update(spec.mutable_tensor_name());
    }
  }
  for (TrainingInfo& training : training_) {
    for (auto* bindings : {training.header.mutable_initialization_binding(),
                           training.header.mutable_update_binding()}) {
      for (onnx::StringStringEntryProto& binding : *bindings) {
        update(binding.mutable_key());
        update(binding.mutable_value());
      }
    }
  }
}

}  // namespace onnxmill
