#include "engine/rewrite/type_plan.h"

#include <algorithm>
#include <ranges>
#include <vector>

#include "absl/strings/str_cat.h"
#include "engine/operators/operands.h"
#include "engine/operators/runtime_gaps.h"
#include "engine/operators/traits.h"

namespace onnxmill {
namespace {

// Such as the thresholds of a tree, which have to have its input's type.
bool HasWeightsInAttributes(const Node& node, DataType type) {
  return TraitsOf(node).type_attribute.empty() &&
         std::ranges::any_of(node.attributes(), [&](const Attribute& it) {
           return std::ranges::count(it.tensors, type, &Tensor::type) > 0;
         });
}

// Their parameters have different variables, but inference ties one to another.
bool HasTiedVariables(const Node& node) {
  return Has(node, kTiesTypes) || !TraitsOf(node).type_attribute.empty() ||
         !node.subgraphs().empty();
}

// ONNX Runtime has no kernel for such an Attention, and expands it with a Cast to float32.
bool HasIntegerMask(const Node& node, const Analysis& analysis) {
  const std::optional<DataType> mask = analysis.Of(node.optional_input(3)).type;
  return node.is("Attention") && mask && IsInteger(*mask);
}

bool Computes(const Node& node) {
  return !MovesValues(node) && !Has(node, kReadsOnlyDims) && !node.is("ConstantOfShape") &&
         node.subgraphs().empty();
}

// A node's own values, and the inputs and outputs of its subgraphs.
std::vector<const Value*> ValuesAround(const Node& node) {
  std::vector<const Value*> values(node.inputs().begin(), node.inputs().end());
  values.insert(values.end(), node.outputs().begin(), node.outputs().end());
  for (const Graph* graph : node.subgraphs()) {
    std::ranges::copy(graph->inputs(), std::back_inserter(values));
    std::ranges::copy(graph->outputs(), std::back_inserter(values));
  }
  return values;
}

}  // namespace

TypePlan::TypePlan(const Model& model, const Analysis& analysis, TypeChange change)
    : analysis_(analysis), change_(std::move(change)) {
  const std::vector<Node*> nodes = model.graph().NodesInOrder();
  for (const Node* node : nodes) Decide(*node);
  KeepWhatSharesAContainer(model, nodes);
  if (!change_.is_narrowing()) return;
  KeepPlainMoves(nodes);
  for (const Node* node : nodes) FollowInputs(*node);
  KeepAllWithoutArithmetic(model);
}

void TypePlan::Decide(const Node& node) {
  const std::vector<const Value*> values = ValuesAround(node);
  if (node.is("Cast") || node.is("Constant") ||
      std::ranges::none_of(values, [&](const Value* value) { return IsOld(value); })) {
    change_.kept.erase(&node);
    return;
  }
  if (change_.kept.contains(&node)) return;

  const Signature* signature = analysis_.SignatureOf(node);
  std::string why;
  if (signature == nullptr || (!node.subgraphs().empty() && !IsDefaultDomain(node.domain()))) {
    why = "the operator is not known";
  } else if (std::ranges::any_of(values, [&](auto* value) {
               return value != nullptr && analysis_.Of(value).is_unknown();
             })) {
    why = "the type of one of its values is not known";
  } else if (HasWeightsInAttributes(node, change_.from)) {
    why = "it has weights in its attributes";
  } else if (change_.is_narrowing() && node.is("MeanVarianceNormalization")) {
    why = "ONNX defines it with float32 constants";
  } else if (node.is("BitCast")) {
    why = "it depends on the bits of its type";
  } else if (change_.is_narrowing() &&
             (LacksFloat16Kernel(node) || HasIntegerMask(node, analysis_))) {
    why = "ONNX Runtime cannot run it in 16 bits";
  } else {
    why = Objection(node, *signature);
  }
  if (!why.empty()) {
    change_.kept.emplace(&node, std::move(why));
  } else if (ChangesAValue(node)) {
    converted_.insert(&node);
  }
}

bool TypePlan::ChangesAValue(const Node& node) const {
  const std::vector<const Value*> values = ValuesAround(node);
  for (size_t i = 0; i < values.size(); ++i) {
    const bool is_pinned = i < node.inputs().size() ? pinned_inputs_.contains({&node, i})
                                                    : pinned_outputs_.contains(values[i]) ||
                                                          change_.pinned.contains(values[i]);
    if (IsOld(values[i]) && !is_pinned) return true;
  }
  return false;
}

std::string TypePlan::Objection(const Node& node, const Signature& signature) {
  std::string not_allowed =
      absl::StrCat("the operator has no ", InfoOf(change_.to).name, " at this opset");
  const auto allows = [&](const Parameter* parameter, const Value* value) {
    return parameter != nullptr &&
           parameter->Allows({change_.to, analysis_.Of(value).value_type()->holder});
  };
  const auto variable = [](const Parameter* parameter) -> std::string_view {
    return parameter != nullptr ? std::string_view(parameter->variable) : "";
  };

  // For each variable among the inputs, why it stays as it is, or nothing.
  absl::flat_hash_map<std::string_view, std::string_view> inputs;
  std::string_view any_objection;
  for (size_t i = 0; i < node.inputs().size(); ++i) {
    if (!IsOld(node.inputs()[i])) continue;
    const Parameter* parameter = ParameterAt(signature.inputs, i);
    std::string_view& objection = inputs[variable(parameter)];
    if (!allows(parameter, node.inputs()[i])) {
      objection = not_allowed;
      // A shape or a count is an int64 whatever the node works on.
      if (change_.from != DataType::kInt64) any_objection = objection;
    } else if (change_.is_narrowing() && NeedsFullPrecision({const_cast<Node*>(&node), i})) {
      any_objection = objection = "an input decides a shape, an index or a quantization grid";
    }
  }

  const bool is_tied = HasTiedVariables(node);
  std::vector<const Value*> fixed_outputs;
  bool makes_new_type = false;
  for (size_t i = 0; i < node.outputs().size(); ++i) {
    const Value* output = node.outputs()[i];
    if (!IsOld(output)) continue;
    const Parameter* parameter = ParameterAt(signature.outputs, i);
    const auto shared = inputs.find(variable(parameter));
    if (shared != inputs.end() && !shared->second.empty()) return std::string(shared->second);
    if (shared != inputs.end() || is_tied) {
      if (!allows(parameter, output)) return not_allowed;
      makes_new_type = true;
    } else if (allows(parameter, output)) {
      return "what sets the type of one of its outputs is not known";
    } else {
      fixed_outputs.push_back(output);  // Such as the mean of a LayerNormalization.
    }
  }
  if (!any_objection.empty() && (is_tied || !makes_new_type)) return std::string(any_objection);
  const bool takes_int32 =
      change_.from == DataType::kInt64 && !Has(node, kReadsOnlyDims) &&
      std::ranges::any_of(inputs, [](const auto& it) { return it.second.empty(); });
  if (!fixed_outputs.empty() && !makes_new_type && !takes_int32) return not_allowed;

  pinned_outputs_.insert(fixed_outputs.begin(), fixed_outputs.end());
  for (size_t i = 0; i < node.inputs().size(); ++i) {
    if (IsOld(node.inputs()[i]) && !inputs[variable(ParameterAt(signature.inputs, i))].empty()) {
      pinned_inputs_.emplace(&node, i);
    }
  }
  return "";
}

void TypePlan::KeepWhatSharesAContainer(const Model& model, const std::vector<Node*>& nodes) {
  absl::flat_hash_map<const Value*, std::vector<const Node*>> sharers;
  std::vector<const Value*> pending;
  const auto containers = [&](const Node& node) {
    std::vector<const Value*> values = ValuesAround(node);
    std::erase_if(values, [&](auto* value) {
      return !IsOld(value) || analysis_.Of(value).value_type()->is_tensor();
    });
    return values;
  };
  for (const Node* node : nodes) {
    for (const Value* container : containers(*node)) {
      sharers[container].push_back(node);
      if (!Converts(*node) || change_.kept_interface.contains(container)) {
        pending.push_back(container);
      }
    }
  }
  while (!pending.empty()) {
    const Value* container = pending.back();
    pending.pop_back();
    if (&container->graph() == &model.graph()) change_.kept_interface.insert(container);
    for (const Node* node : std::exchange(sharers[container], {})) {
      if (converted_.erase(node) == 0) continue;
      change_.kept.emplace(node, "it shares a sequence or an optional that cannot change its type");
      std::ranges::copy(containers(*node), std::back_inserter(pending));
    }
  }
}

// What only moves from a float32 source to a float32 reader would be rounded for nothing.
void TypePlan::KeepPlainMoves(const std::vector<Node*>& nodes) {
  const auto is_moved = [&](const Use& use) {
    const Value* result = use.node->optional_output(0);
    // A mask's constant has to be clamped on its way.
    return Converts(*use.node) && TraitsOf(*use.node).moved.contains(use.index) &&
           analysis_.Of(result).type == change_.from && !change_.masks.contains(result);
  };
  ValueSet exact;
  std::vector<const Node*> movers;
  for (Node* node : nodes) {
    for (size_t i = 0; i < node->inputs().size(); ++i) {
      const Value* input = node->inputs()[i];
      if (!IsOld(input) || input->is_constant() || !is_moved({node, i})) continue;
      if (Made(*input) != change_.from && !exact.contains(input)) continue;
      exact.insert(node->outputs().begin(), node->outputs().end());
      movers.push_back(node);
      break;
    }
  }
  const auto reads_old = [&](const Use& use) {
    if (Has(*use.node, kReadsOnlyDims)) return false;
    if (use.node->is("Cast")) return ToDataType(use.node->Int("to", 0)) != change_.to;
    return Wanted(use) == change_.from || FollowsInputs(*use.node);
  };
  const auto is_wanted_old = [&](const Value* value) {
    if (value == nullptr) return false;
    const Declaration* output = value->declaration(Role::kOutput);
    return (output != nullptr && WantedAsOutput(*value, *output->graph) == change_.from) ||
           std::ranges::any_of(value->uses(), reads_old);
  };
  for (const Node* node : std::views::reverse(movers)) {
    if (std::ranges::none_of(node->outputs(), is_wanted_old)) continue;
    converted_.erase(node);
    change_.kept.emplace(node, "it only moves values between places that are float32");
  }
}

void TypePlan::KeepAllWithoutArithmetic(const Model& model) {
  if (std::ranges::any_of(converted_, [](const Node* node) { return Computes(*node); })) return;
  for (const auto& list : {model.graph().inputs(), model.graph().outputs()}) {
    for (const Value* value : list) {
      const bool is_stored = value->is_constant() && !value->is_output();
      if (IsOld(value) && !is_stored && !change_.kept_interface.contains(value)) return;
    }
  }
  for (const Node* node : std::exchange(converted_, {})) {
    change_.kept.emplace(node, "no arithmetic would run in 16 bits");
  }
  is_idle_ = true;
}

bool TypePlan::FollowsInputs(const Node& node) const {
  return Converts(node) && !HasTiedVariables(node) &&
         std::ranges::none_of(node.outputs(), [&](const Value* value) { return IsOld(value); });
}

// A comparison or an ArgMax gains nothing from rounding what comes to it in float32.
void TypePlan::FollowInputs(const Node& node) {
  if (!FollowsInputs(node)) return;
  const bool all_arrive_new = std::ranges::all_of(node.inputs(), [&](const Value* input) {
    return !IsOld(input) || input->is_constant() ||
           !analysis_.Of(input).value_type()->is_tensor() || Made(*input) == change_.to;
  });
  if (!all_arrive_new) converted_.erase(&node);
}

DataType TypePlan::Wanted(const Use& use) const {
  return NewIf(Converts(*use.node) && !pinned_inputs_.contains({use.node, use.index}));
}

DataType TypePlan::WantedAsOutput(const Value& value, const Graph& graph) const {
  const Node* parent = graph.parent();
  return NewIf(parent != nullptr ? Converts(*parent) : !change_.kept_interface.contains(&value));
}

DataType TypePlan::Made(const Value& value) const {
  if (change_.pinned.contains(&value)) return change_.from;
  if (const Node* producer = value.producer()) {
    return NewIf(Converts(*producer) && !pinned_outputs_.contains(&value));
  }
  const bool is_fed = value.is_input() && (!value.is_initializer() || value.is_overridable());
  return is_fed ? WantedAsOutput(value, value.graph()) : change_.from;
}

}  // namespace onnxmill
