#include "engine/verify/rounding.h"

#include <algorithm>
#include <map>
#include <vector>

#include "engine/analysis/analysis.h"
#include "engine/operators/traits.h"

namespace onnxmill {
namespace {

struct Census {
  std::map<Rounding, uint64_t> weights;    // Their elements.
  Rounding activations = Rounding::kNone;  // The coarsest that depends on an input.
};

std::optional<Rounding> FormOf(const Value& value, DataType type) {
  const bool is_stored = value.stored().has_value();
  if (type == DataType::kFloat || type == DataType::kDouble) return Rounding::kNone;
  if (type == DataType::kFloat16) return is_stored ? Rounding::kFloat16Weights : Rounding::kFloat16;
  if (type == DataType::kBfloat16) return Rounding::kBfloat16;
  if (type == DataType::kBool || type == DataType::kString || InfoOf(type).bits > 8) {
    return std::nullopt;
  }
  const bool is_packed = std::ranges::any_of(value.uses(), [](const Use& use) {
    return Has(*use.node, kRestoresWeight) && use.node->Int("bits", 4) < 8;
  });
  if (is_packed || InfoOf(type).bits < 8) return Rounding::kInt4;
  // Not an image or a mask.
  const bool is_code =
      is_stored || (value.producer() != nullptr && (Has(*value.producer(), kMarksQuantization) ||
                                                    value.producer()->is("DynamicQuantizeLinear")));
  return is_code ? std::optional(Rounding::kInt8) : std::nullopt;
}

// Those that depend on an input of some graph.
ValueSet VaryingValues(const Model& model) {
  ValueSet varying;
  for (const Graph* graph : model.AllGraphs()) {
    for (const Value* input : graph->inputs()) {
      if (!input->is_initializer()) varying.insert(input);
    }
  }
  for (const Node* node : model.graph().NodesInOrder()) {
    if (std::ranges::any_of(ReadBy(*node), [&](const Value* it) { return varying.contains(it); })) {
      varying.insert(node->outputs().begin(), node->outputs().end());
    }
  }
  return varying;
}

absl::StatusOr<Census> CensusOf(const Model& model) {
  ConstantReader reader;
  const Analysis analysis = Analysis::OfModel(model, reader);
  const ValueSet varying = VaryingValues(model);
  Census census;
  ValueSet seen;
  absl::flat_hash_set<const Function*> called;
  for (std::vector<Value*> pending = model.graph().outputs(); !pending.empty();) {
    const Value* value = pending.back();
    pending.pop_back();
    if (value == nullptr || !seen.insert(value).second) continue;
    const std::optional<Tensor> stored = value->stored();
    const std::optional<DataType> type = stored ? stored->type() : analysis.Of(value).type;
    if (const std::optional<Rounding> form = type ? FormOf(*value, *type) : std::nullopt) {
      if (stored) census.weights[*form] += *ElementCount(stored->dims());
      if (varying.contains(value)) census.activations = std::max(census.activations, *form);
    }
    const Node* node = value->producer();
    if (node == nullptr) continue;
    std::ranges::copy(node->inputs(), std::back_inserter(pending));
    std::vector<Graph*> inner = node->subgraphs();
    const Function* callee = model.callee(*node);
    if (callee != nullptr && called.insert(callee).second) inner.push_back(callee->body.get());
    for (const Graph* graph : inner) {
      std::ranges::copy(graph->outputs(), std::back_inserter(pending));
    }
  }
  ABSL_RETURN_IF_ERROR(reader.status());
  return census;
}

Rounding RoundingFrom(Census finer, Census coarser) {
  Rounding found = Rounding::kNone;
  // Rounded activations come with Casts or pairs, so a model may gain them and lose no float32
  // value.
  if (finer.activations < coarser.activations) found = coarser.activations;
  bool lost_a_finer_form = false;
  for (const Rounding form : {Rounding::kNone, Rounding::kFloat16Weights, Rounding::kBfloat16,
                              Rounding::kInt8, Rounding::kInt4}) {
    if (lost_a_finer_form && coarser.weights[form] > finer.weights[form]) {
      found = std::max(found, form);
    }
    lost_a_finer_form |= coarser.weights[form] < finer.weights[form];
  }
  return found;
}

}  // namespace

absl::StatusOr<Rounding> RoundingOf(const Model& model) {
  ABSL_ASSIGN_OR_RETURN(const Census census, CensusOf(model));
  return std::max(census.activations,
                  census.weights.empty() ? Rounding::kNone : census.weights.rbegin()->first);
}

absl::StatusOr<Rounding> RoundingBetween(const Model& a, const Model& b) {
  ABSL_ASSIGN_OR_RETURN(const Census first, CensusOf(a));
  ABSL_ASSIGN_OR_RETURN(const Census second, CensusOf(b));
  return std::max(RoundingFrom(first, second), RoundingFrom(second, first));
}

}  // namespace onnxmill
