#include "passes/precision/exact_arithmetic.h"

#include <algorithm>
#include <ranges>
#include <vector>

#include "engine/analysis/steering.h"
#include "engine/operators/operands.h"
#include "engine/operators/traits.h"
#include "passes/precision/value_flow.h"

namespace onnxmill {
namespace {

// Rotary and sinusoidal embeddings: float16 cannot count past 2048, and has a position of 1000 to
// half a radian.
void KeepAngles(const std::vector<Node*>& nodes, const Analysis& analysis, KeptNodes& kept) {
  ValueSet from_positions;
  for (const Node* node : nodes) {
    const bool begins =
        node->is("Range") ||
        (node->is("Cast") && !analysis.Of(node->optional_input(0)).Holds(DataType::kFloat));
    bool continues = node->is("Constant") || node->is("ConstantOfShape") || MovesValues(*node) ||
                     Has(*node, kScalesPositions);
    for (const Value* input : FloatsAmong(node->inputs(), analysis)) {
      continues &= input->is_constant() || from_positions.contains(input);
    }
    if (begins || continues) from_positions.insert(node->outputs().begin(), node->outputs().end());
  }
  ValueSet angles;
  for (const Node* node : std::views::reverse(nodes)) {
    const bool takes_angle =
        Has(*node, kTakesAngle) && from_positions.contains(node->optional_input(0));
    if (!takes_angle && std::ranges::none_of(node->outputs(), [&](auto* output) {
          return angles.contains(output);
        })) {
      continue;
    }
    kept.emplace(node, "it turns positions into angles");
    for (const Value* input : FloatsAmong(node->inputs(), analysis)) {
      if (from_positions.contains(input)) angles.insert(input);
    }
  }
}

// Integers that go through floats and become integers again, as in int(length / 4) + 1. And those
// that reach an output with nothing but constants mixed in.
void KeepRoundTrips(const Model& model, const std::vector<Node*>& nodes, const Analysis& analysis,
                    KeptNodes& kept) {
  const ValueFlow flow(model);
  ValueSet from_integers;
  ValueSet unmixed;
  const auto is_from_integers = [&](const Value* it) { return from_integers.contains(it); };
  const auto is_a_weight = [](const Value* it) {
    return it != nullptr && it->stored() && it->stored()->is_big();
  };
  for (const Node* node : nodes) {
    const DataType source = analysis.Of(node->optional_input(0)).type.value_or(DataType::kFloat);
    const bool begins = Has(*node, kCasts) && (IsInteger(source) || source == DataType::kBool);
    const bool is_a_layer =
        Has(*node, kAppliesWeights) &&
        (!Has(*node, kScalesPositions) || std::ranges::any_of(node->inputs(), is_a_weight));
    if (!begins && (is_a_layer || std::ranges::none_of(node->inputs(), is_from_integers))) continue;
    const bool is_unmixed =
        begins ? InfoOf(source).bits > 16
               : std::ranges::all_of(FloatsAmong(node->inputs(), analysis), [&](const Value* it) {
                   return it->is_constant() || unmixed.contains(it);
                 });
    for (const Value* value : FloatsAmong(node->outputs(), analysis)) {
      if (is_unmixed && !Has(*node, kAppliesWeights)) unmixed.insert(value);
      for (; value != nullptr; value = flow.Becomes(*value)) from_integers.insert(value);
    }
  }
  ValueSet needed;
  for (const Value* output : model.graph().outputs()) {
    if (unmixed.contains(output)) needed.insert(output);
  }
  const auto is_needed = [&](const Value* it) {
    return it != nullptr && (needed.contains(it) || needed.contains(flow.Becomes(*it)));
  };
  for (const Node* node : std::views::reverse(nodes)) {
    const std::optional<DataType> type = analysis.Of(node->optional_output(0)).type;
    const bool ends =
        Has(*node, kCasts) && type && IsInteger(*type) && is_from_integers(node->optional_input(0));
    if (!ends && std::ranges::none_of(node->outputs(), is_needed)) continue;
    kept.emplace(node, "it takes an integer through floats, and 16 bits may not hold that");
    std::ranges::copy_if(node->inputs(), std::inserter(needed, needed.end()), is_from_integers);
  }
}

// Whether 16 bits are known to hold each element exactly.
bool IsKnownToBeFew(const Facts& facts, DataType half) {
  const int64_t most = half == DataType::kFloat16 ? 2048 : 256;
  const std::optional<Ints> values = facts.ints();
  return values &&
         std::ranges::all_of(*values, [&](int64_t it) { return it >= -most && it <= most; });
}

// Sizes, counts and indices that were cast to float, up to the first node that mixes them with
// other values.
void KeepCounts(const Model& model, const std::vector<Node*>& nodes, const Analysis& analysis,
                TypeChange& change) {
  const ValueFlow flow(model);
  ValueSet counts;
  const auto add = [&](const Value* value) {
    const std::optional<DataType> type = analysis.Of(value).type;
    if (!type || type == DataType::kBool || IsKnownToBeFew(analysis.Of(value), change.to)) return;
    counts.insert(value);
    if (type != DataType::kFloat || !value->is_output()) return;
    change.kept_interface.insert(value);
    if (const Value* outside = flow.Becomes(*value)) {
      counts.insert(outside);
      change.kept.emplace(outside->producer(), "it returns a size, a count or an index");
    }
  };
  for (const Node* node : nodes) {
    const bool moves = MovesValues(*node);
    bool reads_count = false;
    bool reads_float_count = false;
    bool mixes = false;
    for (size_t i = 0; i < node->inputs().size(); ++i) {
      const Value* input = node->inputs()[i];
      if (input == nullptr || (moves && !TraitsOf(*node).moved.contains(i))) continue;
      const bool is_float = analysis.Of(input).Holds(DataType::kFloat);
      reads_count |= counts.contains(input);
      reads_float_count |= is_float && counts.contains(input);
      mixes |= is_float && !counts.contains(input) && !input->is_constant();
    }
    const bool passes_on =
        reads_count && !mixes &&
        (moves || Has(*node, kCarriesMask) || (Has(*node, kElementwise) && !reads_float_count));
    bool makes_float_count = false;
    for (const Value* output : node->outputs()) {
      const bool is_float = analysis.Of(output).Holds(DataType::kFloat);
      if (passes_on || (Has(*node, kCounts) && !is_float)) add(output);
      makes_float_count |= is_float && counts.contains(output);
    }
    if (makes_float_count || (reads_float_count && !Has(*node, kReadsOnlyDims))) {
      change.kept.emplace(node, "it reads a size, a count or an index that 16 bits may not hold");
    }
  }
}

}  // namespace

void KeepWhatSteers(const Model& model, TypeChange& change) {
  const ValueSet steering = FindSteeringValues(model, NeedsFullPrecision);
  for (const Node* node : model.graph().NodesInOrder()) {
    // A comparison or a Cast to an integer steers by its input.
    if (!EndsSteering(*node) && std::ranges::any_of(node->outputs(), [&](auto* output) {
          return steering.contains(output);
        })) {
      change.kept.emplace(node, "it decides a shape, an index or a quantization grid");
    }
  }
  for (const Value* input : model.graph().inputs()) {
    if (steering.contains(input)) change.kept_interface.insert(input);
  }
}

void KeepExactArithmetic(const Model& model, const Analysis& analysis, TypeChange& change) {
  KeepWhatSteers(model, change);
  const std::vector<Node*> nodes = model.graph().NodesInOrder();
  KeepAngles(nodes, analysis, change.kept);
  KeepCounts(model, nodes, analysis, change);
  KeepRoundTrips(model, nodes, analysis, change.kept);
}

}  // namespace onnxmill
