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

}  // namespace

void KeepExactArithmetic(const Model& model, const Analysis& analysis, TypeChange& change) {
  const ValueSet steering = FindSteeringValues(model, NeedsFullPrecision);
  const std::vector<Node*> nodes = model.graph().NodesInOrder();
  for (const Node* node : nodes) {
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
  KeepAngles(nodes, analysis, change.kept);
}

}  // namespace onnxmill
