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

// Integers that go through floats and become integers again, as in int(length / 4) + 1.
void KeepRoundTrips(const std::vector<Node*>& nodes, const Analysis& analysis, KeptNodes& kept) {
  const auto holds_integers = [&](const Value* value) {
    const std::optional<DataType> type = analysis.Of(value).type;
    return type && (IsInteger(*type) || type == DataType::kBool);
  };
  ValueSet from_integers;
  const auto is_from_integers = [&](const Value* it) { return from_integers.contains(it); };
  for (const Node* node : nodes) {
    const bool passes_on = MovesValues(*node) || node->is("Clip") || node->is("CumSum") ||
                           Has(*node, kElementwise | kReduces);
    if ((Has(*node, kCasts) && holds_integers(node->optional_input(0))) ||
        (passes_on && std::ranges::any_of(node->inputs(), is_from_integers))) {
      for (const Value* it : FloatsAmong(node->outputs(), analysis)) from_integers.insert(it);
    }
  }
  ValueSet to_integers;
  for (const Node* node : std::views::reverse(nodes)) {
    const std::optional<DataType> type = analysis.Of(node->optional_output(0)).type;
    const bool ends =
        Has(*node, kCasts) && type && IsInteger(*type) && is_from_integers(node->optional_input(0));
    if (!ends &&
        std::ranges::none_of(node->outputs(), [&](auto* it) { return to_integers.contains(it); })) {
      continue;
    }
    kept.emplace(node, "it takes an integer through floats and back");
    std::ranges::copy_if(node->inputs(), std::inserter(to_integers, to_integers.end()),
                         is_from_integers);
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
  KeepRoundTrips(nodes, analysis, change.kept);
}

}  // namespace onnxmill
