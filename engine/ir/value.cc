#include "engine/ir/value.h"

#include <algorithm>
#include <array>

#include "engine/ir/model.h"

namespace onnxmill {
namespace {

std::optional<Tensor> ValueOfConstantNode(const Node& node) {
  if (node.attributes().size() != 1) return std::nullopt;
  const Attribute& attribute = node.attributes().front();
  const onnx::AttributeProto& proto = attribute.proto;
  if (attribute.is_reference()) return std::nullopt;
  if (proto.name() == "value" && proto.has_t()) return attribute.tensors.front();
  if (proto.name() == "value_int") return Tensor::OfInts(std::array{proto.i()}, {});
  if (proto.name() == "value_float") return Tensor::OfFloats(std::array{proto.f()}, {});
  if (proto.name() == "value_ints") return Tensor::IntList(proto.ints());
  if (proto.name() == "value_floats") return Tensor::FloatList(proto.floats());
  return std::nullopt;
}

}  // namespace

Declaration* Value::declaration(Role role) const {
  const auto* found = std::ranges::find(declarations_, role, &Declaration::role);
  return found == declarations_.end() ? nullptr : *found;
}

bool Value::has_fixed_name() const {
  const Node* parent = graph_->parent();
  return (is_input() || is_output()) &&
         (parent != nullptr ? !IsDefaultDomain(parent->domain()) : !graph_->is_function_body());
}

void Value::MoveUsesTo(Value& other) {
  for (const Use use : std::vector(uses_.rbegin(), uses_.rend())) {
    use.node->set_input(use.index, &other);
  }
}

Value* Value::Interpose(absl::FunctionRef<Value*()> derive) {
  const auto readers = uses_;
  Value* derived = derive();
  for (const Use& use : readers) use.node->set_input(use.index, derived);
  return derived;
}

void Value::DropValueInfo() {
  while (Declaration* info = declaration(Role::kValueInfo)) info->graph->Undeclare(*info);
}

std::optional<Tensor> Value::stored_or_fill() const {
  const bool is_filled = producer_ != nullptr && producer_->is("ConstantOfShape");
  const Attribute* fill = is_filled ? producer_->attribute("value") : nullptr;
  return fill != nullptr && !fill->tensors.empty() ? fill->tensors.front() : stored();
}

bool Value::is_overridable() const {
  // Up to IR 3, every initializer has to be listed as an input, so that means nothing.
  return is_initializer() && (trained_ || (is_input() && graph_->model().ir_version() >= 4));
}

std::optional<Tensor> Value::constant() const {
  if (shadowed_ || is_overridable()) return std::nullopt;
  if (producer_ != nullptr && producer_->is("Constant")) return ValueOfConstantNode(*producer_);
  return initializer_;
}

}  // namespace onnxmill
