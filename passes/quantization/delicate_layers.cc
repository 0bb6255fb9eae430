#include "passes/quantization/delicate_layers.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "engine/operators/traits.h"

namespace onnxmill {
namespace {

bool IsSquare(const Node& node) {
  return Has(node, kSquares) || node.is("Abs") ||
         (node.is("Mul") && node.optional_input(0) == node.optional_input(1));
}

std::vector<const Value*> ComputedInputsOf(const Node& node) {
  std::vector<const Value*> inputs;
  for (size_t i = 0; i < node.inputs().size(); ++i) {
    const Value* input = node.inputs()[i];
    const bool is_data = !MovesValues(node) || TraitsOf(node).moved.contains(i);
    if (input != nullptr && !input->stored() && is_data && std::ranges::count(inputs, input) == 0) {
      inputs.push_back(input);
    }
  }
  return inputs;
}

// Whether a value is a magnitude, as a spectrum is: a square, or a root or a sum of squares.
bool IsAMagnitude(const Value* value) {
  for (int steps = 0; steps < 16 && value->producer() != nullptr; ++steps) {
    const Node& node = *value->producer();
    if (IsSquare(node)) return true;
    const std::vector<const Value*> inputs = ComputedInputsOf(node);
    if (inputs.empty() ||
        !(MovesValues(node) || Has(node, kSums) || node.is("Add") || node.is("Sqrt"))) {
      return false;
    }
    value = inputs.front();
  }
  return false;
}

// Goes back from `function` through what keeps a relative error as it is. So it stops at a Sigmoid
// or a Softmax, whose logarithm only undoes them, and at a sum of two activations.
void KeepLayersBefore(const Node& function, ValueSet& seen, KeptNodes& kept) {
  const std::string why = absl::StrCat("its result goes into ", function.op_type());
  for (std::vector<const Value*> pending = {function.optional_input(0)}; !pending.empty();) {
    const Value* value = pending.back();
    pending.pop_back();
    if (value == nullptr || value->producer() == nullptr || !seen.insert(value).second) continue;
    // What also goes around its Sin, as in a Snake activation, is no angle in the first place.
    if (Has(function, kTakesAngle) && value->uses().size() > 1 &&
        !std::ranges::all_of(value->uses(), [](const Use& it) {
          return Has(*it.node, kTakesAngle | kReadsOnlyDims) || MovesValues(*it.node);
        })) {
      continue;
    }
    const Node& node = *value->producer();
    const std::vector<const Value*> inputs = ComputedInputsOf(node);
    bool goes_on =
        MovesValues(node) || IsAMagnitude(value) ||
        (inputs.size() == 1 && Has(node, kCarriesMask | kKeepsLarge | kKeepsSmall | kSums)) ||
        (inputs.size() == 1 && node.is("Div"));
    if (Has(node, kAppliesWeights)) {
      kept.emplace(&node, why);
      // Mel filters only add up the bands of a spectrum.
      goes_on = inputs.size() == 1 && IsAMagnitude(inputs.front());
    }
    if (goes_on) pending.insert(pending.end(), inputs.begin(), inputs.end());
  }
}

}  // namespace

void KeepDelicateLayers(const Model& model, KeptNodes& kept) {
  ValueSet seen;
  for (const Node* node : model.graph().NodesInOrder()) {
    if (node->is("Log") || node->is("ReduceLogSum") || Has(*node, kTakesAngle)) {
      KeepLayersBefore(*node, seen, kept);
    }
  }
}

ValueSet FindFinalValues(const Model& model) {
  ValueSet values;
  for (std::vector<Value*> pending = model.graph().outputs(); !pending.empty();) {
    const Value* value = pending.back();
    pending.pop_back();
    if (value == nullptr || !values.insert(value).second) continue;
    const Node* node = value->producer();
    if (node == nullptr || Has(*node, kAppliesWeights | kReadsOnlyDims)) continue;
    pending.insert(pending.end(), node->inputs().begin(), node->inputs().end());
    for (const Graph* inner : node->subgraphs()) {
      std::ranges::copy(inner->outputs(), std::back_inserter(pending));
    }
  }
  return values;
}

}  // namespace onnxmill
