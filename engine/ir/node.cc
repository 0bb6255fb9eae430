#include "engine/ir/node.h"

#include <algorithm>
#include <utility>

#include "base/text.h"
#include "engine/ir/graph.h"

namespace onnxmill {

Node::Node(Graph& graph, onnx::NodeProto header) : graph_(&graph), header_(std::move(header)) {}

Node::~Node() = default;

std::string Node::Describe() const {
  const std::string op = Shorten(Printable(op_type()), 64);
  if (!name().empty()) return absl::StrCat(op, " node ", Quote(name()));
  const Value* output = optional_output(0);
  if (output == nullptr) return absl::StrCat("an unnamed ", op, " node");
  return absl::StrCat("the ", op, " node that makes ", Quote(output->name()));
}

void Node::set_input(size_t index, Value* value) {
  if (index >= inputs_.size()) {
    inputs_.resize(index + 1);
    use_slots_.resize(index + 1);
  }
  if (Value* old = inputs_[index]) {
    const Use last = old->uses_.back();
    old->uses_[use_slots_[index]] = last;
    last.node->use_slots_[last.index] = use_slots_[index];
    old->uses_.pop_back();
  }
  inputs_[index] = value;
  if (value != nullptr) {
    use_slots_[index] = value->uses_.size();
    value->uses_.push_back({this, index});
  }
}

void Node::set_output(size_t index, Value* value) {
  if (index >= outputs_.size()) outputs_.resize(index + 1);
  if (Value* old = outputs_[index]) old->producer_ = nullptr;
  outputs_[index] = value;
  if (value != nullptr) {
    value->producer_ = this;
    value->output_index_ = index;
  }
}

void Node::KeepInputs(size_t count) {
  for (; inputs_.size() > count; inputs_.pop_back(), use_slots_.pop_back()) {
    set_input(inputs_.size() - 1, nullptr);
  }
}

void Node::KeepOutputs(size_t count) {
  for (; outputs_.size() > count; outputs_.pop_back()) {
    if (Value* output = outputs_.back()) output->DropValueInfo();
    set_output(outputs_.size() - 1, nullptr);
  }
}

const Attribute* Node::attribute(std::string_view name) const {
  const auto found = std::ranges::find(attributes_, name, &Attribute::name);
  return found == attributes_.end() ? nullptr : &*found;
}

int64_t Node::Int(std::string_view name, int64_t otherwise) const {
  const Attribute* found = attribute(name);
  return found != nullptr ? found->proto.i() : otherwise;
}

float Node::Float(std::string_view name, float otherwise) const {
  const Attribute* found = attribute(name);
  return found != nullptr ? found->proto.f() : otherwise;
}

std::string_view Node::String(std::string_view name, std::string_view otherwise) const {
  const Attribute* found = attribute(name);
  return found != nullptr ? found->proto.s() : otherwise;
}

std::vector<int64_t> Node::Ints(std::string_view name) const {
  const Attribute* found = attribute(name);
  if (found == nullptr) return {};
  return {found->proto.ints().begin(), found->proto.ints().end()};
}

Attribute& Node::ResetAttribute(std::string_view name, onnx::AttributeProto::AttributeType type) {
  const auto found = std::ranges::find(attributes_, name, &Attribute::name);
  Attribute& attribute = found == attributes_.end() ? attributes_.emplace_back() : *found;
  attribute = {};
  attribute.proto.set_name(name);
  attribute.proto.set_type(type);
  return attribute;
}

void Node::SetInt(std::string_view name, int64_t value) {
  ResetAttribute(name, onnx::AttributeProto::INT).proto.set_i(value);
}

void Node::SetInts(std::string_view name, std::span<const int64_t> values) {
  ResetAttribute(name, onnx::AttributeProto::INTS)
      .proto.mutable_ints()
      ->Assign(values.begin(), values.end());
}

void Node::SetFloat(std::string_view name, float value) {
  ResetAttribute(name, onnx::AttributeProto::FLOAT).proto.set_f(value);
}

void Node::SetFloats(std::string_view name, std::span<const float> values) {
  ResetAttribute(name, onnx::AttributeProto::FLOATS)
      .proto.mutable_floats()
      ->Assign(values.begin(), values.end());
}

void Node::SetString(std::string_view name, std::string_view value) {
  ResetAttribute(name, onnx::AttributeProto::STRING).proto.set_s(value);
}

void Node::SetTensor(std::string_view name, Tensor tensor) {
  Attribute& attribute = ResetAttribute(name, onnx::AttributeProto::TENSOR);
  attribute.proto.mutable_t();
  attribute.tensors.push_back(std::move(tensor));
}

void Node::RemoveAttribute(std::string_view name) {
  std::erase_if(attributes_, [&](const Attribute& entry) { return entry.name() == name; });
}

void Node::UseTensorAttribute() {
  const Value* value = optional_output(0);
  if (value == nullptr || attribute("value") != nullptr) return;
  if (std::optional<Tensor> tensor = value->constant()) {
    attributes_.clear();
    SetTensor("value", *std::move(tensor));
  }
}

std::vector<Graph*> Node::subgraphs() const {
  std::vector<Graph*> graphs;
  for (const Attribute& attribute : attributes_) {
    for (const auto& graph : attribute.graphs) graphs.push_back(graph.get());
  }
  return graphs;
}

}  // namespace onnxmill
