#include "passes/simplify/match.h"

#include <algorithm>
#include <utility>

namespace onnxmill {
namespace {

void CopyOperator(const Node& from, Node& to) {
  to.header() = from.header();
  to.attributes().clear();
  for (const Attribute& attribute : from.attributes()) {
    to.attributes().push_back({.proto = attribute.proto, .tensors = attribute.tensors});
  }
  to.KeepInputs(0);
  for (Value* input : from.inputs()) to.set_input(to.inputs().size(), input);
}

}  // namespace

Value* Match::operator[](std::string_view name) const {
  const auto found = std::ranges::find(bindings_, name, &Bindings::value_type::first);
  return found != bindings_.end() ? found->second : nullptr;
}

const Node* Match::PrivateProducer(const Value* value) const {
  const Node* node = value->producer();
  const bool is_private = node != nullptr && &node->graph() == &node_.graph() &&
                          node->outputs().size() == 1 && editor().HasOneReader(*value);
  return is_private && analysis().IsSound(*node) ? node : nullptr;
}

bool Match::Forward(Value* value) const {
  if (!editor().CanReplace(*node_.output(), *value)) {
    return (!node_.is("Identity") || input(0) != value) && Become("Identity", {value});
  }
  editor().Replace(*node_.output(), *value);
  editor().Remove(node_);
  return true;
}

bool Match::Become(std::string_view op_type, std::initializer_list<Value*> inputs) const {
  node_.Become(op_type);
  node_.KeepInputs(0);
  node_.KeepOutputs(1);
  for (Value* input : inputs) node_.set_input(node_.inputs().size(), input);
  return true;
}

bool Match::BecomeCopyOf(const Node& other) const {
  CopyOperator(other, node_);
  node_.KeepOutputs(1);
  return true;
}

Node& Match::AddCopyOf(const Node& other) const {
  Graph& graph = node_.graph();
  Node& copy = graph.InsertNode(&node_, "", {}, {&graph.NewValue(other.output()->name())});
  CopyOperator(other, copy);
  analysis().Infer(copy);
  return copy;
}

Value* Match::Constant(std::string_view role, Tensor content) const {
  return &node_.graph().AddConstant(absl::StrCat(node_.output()->name(), "_", role),
                                    std::move(content));
}

Value* Match::Constant(std::string_view role, std::span<const int64_t> values) const {
  return Constant(role, Tensor::IntList(values));
}

void Match::SetList(std::string_view name, int64_t since, size_t index,
                    std::span<const int64_t> values) const {
  if (opset() < since) return node_.SetInts(name, values);
  node_.set_input(index, Constant(name, values));
}

}  // namespace onnxmill
