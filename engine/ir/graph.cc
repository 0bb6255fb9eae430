#include "engine/ir/graph.h"

#include <algorithm>
#include <iterator>
#include <utility>

#include "engine/ir/model.h"

namespace onnxmill {

OpsetImports& Graph::imports() const {
  return function_ != nullptr ? *function_->header.mutable_opset_import()
                              : *model_->header().mutable_opset_import();
}

int64_t Graph::opset() const {
  return function_ != nullptr ? DefaultOpset(function_->header.opset_import()) : model_->opset();
}

int64_t Graph::opset(std::string_view domain) const {
  if (IsDefaultDomain(domain)) return opset();
  const auto import = std::ranges::find(imports(), domain, &onnx::OperatorSetIdProto::domain);
  return import == imports().end() ? 0 : import->version();
}

bool Graph::takes_initializers() const {
  // Up to IR 3, a subgraph's initializer would change its signature.
  return function_ == nullptr && (parent_ == nullptr || model_->ir_version() >= 4);
}

bool Graph::CanSee(const Value& value) const {
  if (&value.graph() == this) return value.is_defined();
  return parent_ != nullptr && parent_->graph().CanSee(value);
}

std::vector<Node*> Graph::NodesInOrder() {
  std::vector<Node*> nodes;
  for (Node& node : nodes_) {
    for (Graph* subgraph : node.subgraphs()) {
      std::ranges::copy(subgraph->NodesInOrder(), std::back_inserter(nodes));
    }
    nodes.push_back(&node);
  }
  return nodes;
}

std::vector<Graph*> Graph::WithSubgraphs() {
  std::vector<Graph*> graphs;
  AppendWithSubgraphs(graphs);
  return graphs;
}

void Graph::AppendWithSubgraphs(std::vector<Graph*>& graphs) {
  graphs.push_back(this);
  for (const Node& node : nodes_) {
    for (const Attribute& attribute : node.attributes()) {
      for (const auto& subgraph : attribute.graphs) subgraph->AppendWithSubgraphs(graphs);
    }
  }
}

Value& Graph::AdoptValue(std::string name) {
  return *values_.emplace_back(std::make_unique<Value>(*this, std::move(name)));
}

Value& Graph::NewValue(std::string_view hint) { return AdoptValue(model_->FreshValueName(hint)); }

std::vector<Value*> Graph::values() const {
  std::vector<Value*> live;
  live.reserve(values_.size());
  for (const auto& value : values_) {
    if (value->is_defined() || !value->uses().empty() || !value->declarations().empty()) {
      live.push_back(value.get());
    }
  }
  return live;
}

NodeRange Graph::nodes() {
  std::vector<Node*> nodes;
  nodes.reserve(nodes_.size());
  for (Node& node : nodes_) nodes.push_back(&node);
  return NodeRange(std::move(nodes));
}

Node* Graph::node_after(const Node& node) {
  const auto next = std::next(node.position_);
  return next == nodes_.end() ? nullptr : &*next;
}

Node& Graph::AdoptNode(Node* next, onnx::NodeProto header) {
  const auto position =
      nodes_.emplace(next != nullptr ? next->position_ : nodes_.end(), *this, std::move(header));
  position->position_ = position;
  return *position;
}

Node& Graph::InsertNode(Node* next, std::string_view op_type, std::initializer_list<Value*> inputs,
                        std::initializer_list<Value*> outputs) {
  Node& node = AdoptNode(next, {});
  node.header().set_op_type(op_type);
  for (Value* input : inputs) node.set_input(node.inputs().size(), input);
  for (Value* output : outputs) node.set_output(node.outputs().size(), output);
  return node;
}

void Graph::Detach() {
  for (const Role role : {Role::kOutput, Role::kValueInfo}) {
    UndeclareIf(role, [](const Declaration&) { return true; });
  }
  for (Node& node : nodes()) RemoveNode(node);
}

void Graph::RemoveNode(Node& node) {
  for (Graph* subgraph : node.subgraphs()) subgraph->Detach();
  node.KeepInputs(0);
  node.KeepOutputs(0);
  node.removed_ = true;
  removed_nodes_.splice(removed_nodes_.end(), nodes_, node.position_);
}

void Graph::Absorb(Graph& inner, Node& next) {
  inner.UndeclareIf(Role::kOutput, [](const Declaration&) { return true; });
  inner.UndeclareIf(Role::kValueInfo, [&](const Declaration& info) {
    return info.value->graph_ != &inner || !info.value->is_defined();
  });
  std::list<Declaration>& infos = declarations(Role::kValueInfo);
  for (Declaration& info : inner.declarations(Role::kValueInfo)) info.graph = this;
  infos.splice(infos.end(), inner.declarations(Role::kValueInfo));

  for (Node& node : inner.nodes_) node.graph_ = this;
  nodes_.splice(next.position_, inner.nodes_);
  for (Value* value : std::exchange(inner.initializers_, {})) {
    if (value != nullptr) AppendInitializer(*value);
  }
  for (std::unique_ptr<Value>& value : std::exchange(inner.values_, {})) {
    value->graph_ = this;
    values_.push_back(std::move(value));
  }
  std::ranges::move(std::exchange(inner.annotations_, {}), std::back_inserter(annotations_));
}

Declaration& Graph::Declare(Role role, Value& value, onnx::ValueInfoProto proto) {
  std::list<Declaration>& list = declarations(role);
  Declaration& declaration = list.emplace_back(role, this, &value, std::move(proto));
  declaration.position = std::prev(list.end());
  value.declarations_.push_back(&declaration);
  return declaration;
}

void Graph::Reassign(Declaration& declaration, Value& value) {
  auto& of_value = declaration.value->declarations_;
  of_value.erase(std::ranges::find(of_value, &declaration));
  declaration.value = &value;
  value.declarations_.push_back(&declaration);
}

void Graph::Undeclare(Declaration& declaration) {
  auto& of_value = declaration.value->declarations_;
  of_value.erase(std::ranges::find(of_value, &declaration));
  declarations(declaration.role).erase(declaration.position);
}

int64_t Graph::UndeclareIf(Role role, absl::FunctionRef<bool(const Declaration&)> should_go) {
  std::list<Declaration>& list = declarations(role);
  const int64_t before = std::ssize(list);
  for (auto next = list.begin(); next != list.end();) {
    Declaration& declaration = *next++;
    if (should_go(declaration)) Undeclare(declaration);
  }
  return before - std::ssize(list);
}

std::vector<Value*> Graph::Declared(Role role) const {
  std::vector<Value*> values;
  values.reserve(declarations(role).size());
  for (const Declaration& declaration : declarations(role)) values.push_back(declaration.value);
  return values;
}

std::vector<Value*> Graph::initializers() const {
  std::vector<Value*> values = initializers_;
  std::erase(values, nullptr);
  return values;
}

void Graph::AppendInitializer(Value& value) {
  value.initializer_slot_ = initializers_.size();
  initializers_.push_back(&value);
}

void Graph::SetInitializer(Value& value, Tensor content) {
  if (!value.is_initializer()) AppendInitializer(value);
  if (model_->ir_version() < 4 && !value.is_input()) Declare(Role::kInput, value, InfoFor(content));
  value.initializer_ = std::move(content);
}

void Graph::RemoveInitializer(Value& value) {
  if (Declaration* input = value.declaration(Role::kInput)) Undeclare(*input);
  initializers_[value.initializer_slot_] = nullptr;
  value.initializer_.reset();
  value.sparse_initializer_.reset();
}

Value& Graph::AddConstant(std::string_view hint, Tensor content) {
  Value& value = NewValue(hint);
  if (takes_initializers()) {
    SetInitializer(value, std::move(content));
  } else {
    InsertNode(first_node(), "Constant", {}, {&value}).SetTensor("value", std::move(content));
  }
  return value;
}

Value& Graph::Displace(Value& value, std::string_view hint, Tensor content) {
  Value& stored = NewValue(hint);
  if (Node* constant = value.producer()) {
    constant->attributes().clear();
    constant->SetTensor("value", std::move(content));
    constant->set_output(0, &stored);
    return stored;
  }
  if (Declaration* input = value.declaration(Role::kInput)) {  // As IR 3 demands.
    Undeclare(*input);
    Declare(Role::kInput, stored, InfoFor(content));
  }
  value.initializer_.reset();
  stored.initializer_ = std::move(content);
  stored.initializer_slot_ = value.initializer_slot_;
  initializers_[stored.initializer_slot_] = &stored;
  return stored;
}

onnx::ValueInfoProto InfoFor(const Tensor& tensor) {
  onnx::ValueInfoProto info;
  onnx::TypeProto::Tensor& type = *info.mutable_type()->mutable_tensor_type();
  type.set_elem_type(static_cast<int>(tensor.type()));
  onnx::TensorShapeProto& shape = *type.mutable_shape();
  for (const int64_t dim : tensor.dims()) shape.add_dim()->set_dim_value(dim);
  return info;
}

}  // namespace onnxmill
