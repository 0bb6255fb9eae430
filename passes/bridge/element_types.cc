#include "passes/bridge/element_types.h"

#include <algorithm>
#include <ranges>
#include <string_view>

#include "passes/bridge/inference.h"

namespace onnxmill {
namespace {

void AppendNodes(Graph& graph, std::vector<Node*>& nodes) {
  for (Node& node : graph.nodes()) {
    for (Graph* subgraph : node.subgraphs()) AppendNodes(*subgraph, nodes);
    nodes.push_back(&node);
  }
}

bool IsFloatingPoint(Kind kind) {
  return kind.element == DataType::kFloat || kind.element == DataType::kFloat16 ||
         kind.element == DataType::kBfloat16;
}

}  // namespace

std::optional<Kind> KindOf(const onnx::TypeProto& type) {
  using enum Kind::Holder;
  if (type.has_tensor_type()) {
    const std::optional<DataType> element = ToDataType(type.tensor_type().elem_type());
    return element ? std::optional(Kind{*element}) : std::nullopt;
  }
  if (type.has_sequence_type()) {
    const std::optional<Kind> inner = KindOf(type.sequence_type().elem_type());
    if (inner && inner->is_tensor()) return Kind{inner->element, kSequence};
  } else if (type.has_optional_type()) {
    const std::optional<Kind> inner = KindOf(type.optional_type().elem_type());
    if (inner) return Kind{inner->element, inner->is_tensor() ? kOptional : kOptionalSequence};
  }
  return std::nullopt;
}

void SetElementType(onnx::TypeProto& type, DataType element) {
  if (type.has_tensor_type()) {
    type.mutable_tensor_type()->set_elem_type(static_cast<int>(element));
  } else if (type.has_sequence_type()) {
    SetElementType(*type.mutable_sequence_type()->mutable_elem_type(), element);
  } else if (type.has_optional_type()) {
    SetElementType(*type.mutable_optional_type()->mutable_elem_type(), element);
  }
}

std::vector<Node*> NodesInOrder(const Model& model) {
  std::vector<Node*> nodes;
  AppendNodes(model.graph(), nodes);
  return nodes;
}

absl::StatusOr<ElementTypes> ElementTypes::Find(const Model& model) {
  ABSL_ASSIGN_OR_RETURN(const ValueTypes inferred, InferTypes(model, {}));
  ElementTypes types;
  for (const Graph* graph : model.AllGraphs()) {
    for (const Value* value : graph->values()) {
      const onnx::TypeProto* type = inferred.Of(value);
      if (type != nullptr && value->sparse_initializer() == nullptr) {
        types.kinds_[value] = KindOf(*type);
      }
    }
  }
  // A later node can settle the type of an earlier value, and that of its other readers.
  const std::vector<Node*> nodes = NodesInOrder(model);
  Signatures signatures(model);
  const auto bind = [&](const Node* node) {
    const auto is_unknown = [&](const Value* value) { return types.IsUnknown(value); };
    if (std::ranges::none_of(node->inputs(), is_unknown) &&
        std::ranges::none_of(node->outputs(), is_unknown)) {
      return;
    }
    if (const Signature* signature = signatures.Of(*node)) types.Bind(*node, *signature);
  };
  std::ranges::for_each(nodes, bind);
  std::ranges::for_each(std::views::reverse(nodes), bind);
  std::ranges::for_each(nodes, bind);
  return types;
}

void ElementTypes::Bind(const Node& node, const Signature& signature) {
  if (const auto to = ToDataType(node.Int("to", 0));
      to && node.is("Cast") && !node.outputs().empty()) {
    kinds_.try_emplace(node.output(), Kind{*to});
  }
  std::vector<std::pair<const Value*, const Parameter*>> slots;
  const auto add = [&](std::span<Value* const> values, const std::vector<Parameter>& parameters) {
    for (size_t i = 0; i < values.size(); ++i) {
      const Parameter* parameter = ParameterAt(parameters, i);
      if (values[i] != nullptr && values[i]->sparse_initializer() == nullptr &&
          parameter != nullptr && parameter->is_uniform) {
        slots.emplace_back(values[i], parameter);
      }
    }
  };
  add(node.inputs(), signature.inputs);
  add(node.outputs(), signature.outputs);

  absl::flat_hash_map<std::string_view, Kind> bound;
  for (const auto& [value, parameter] : slots) {
    if (const std::optional<Kind> kind = Of(value)) bound.try_emplace(parameter->variable, *kind);
  }
  for (const auto& [value, parameter] : slots) {
    if (!IsUnknown(value)) continue;
    if (const auto found = bound.find(parameter->variable); found != bound.end()) {
      kinds_[value] = found->second;
    } else if (parameter->kinds.size() == 1 && !parameter->has_other_types) {
      kinds_[value] = parameter->kinds.front();
    } else if (std::ranges::none_of(parameter->kinds, IsFloatingPoint)) {
      kinds_[value] = std::nullopt;
    }
  }
}

std::optional<Kind> ElementTypes::Of(const Value* value) const {
  const auto found = kinds_.find(value);
  return found == kinds_.end() ? std::nullopt : found->second;
}

bool ElementTypes::Holds(const Value* value, DataType element) const {
  const std::optional<Kind> kind = Of(value);
  return kind && kind->element == element;
}

}  // namespace onnxmill
