#include "engine/operators/operands.h"

#include <algorithm>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "engine/operators/traits.h"

namespace onnxmill {
namespace {

// A dynamically quantized model keeps a weight's scale as a factor of the activation's.
bool MultipliesADynamicScale(const Use& use) {
  if (!use.node->is("Mul") || use.index > 1) return false;
  const Value* other = use.node->optional_input(1 - use.index);
  return other != nullptr && other->producer() != nullptr &&
         other->producer()->is("DynamicQuantizeLinear") && other->output_index() == 1 &&
         use.node->optional_input(use.index)->is_constant();
}

}  // namespace

bool IsShapeOperand(const Use& use) {
  return IsDefaultDomain(use.node->domain()) && TraitsOf(*use.node).shape.contains(use.index);
}

bool IsSteeringOperand(const Use& use) {
  const Traits& traits = TraitsOf(*use.node);
  return traits.shape.contains(use.index) || traits.steering.contains(use.index) ||
         MultipliesADynamicScale(use);
}

bool NeedsFullPrecision(const Use& use) {
  return IsSteeringOperand(use) && !Has(*use.node, kRestoresWeight);
}

ValueSet FindShapeOperands(const Model& model) {
  ValueSet operands;
  std::vector<const Value*> pending;
  const auto add = [&](const Value* value) {
    if (operands.insert(value).second) pending.push_back(value);
  };
  absl::flat_hash_map<const Value*, std::vector<const Value*>> arguments;  // By parameter.
  for (Node& node : model.AllNodes()) {
    const Function* function = model.callee(node);
    const std::vector<Value*> parameters =
        function != nullptr ? function->body->inputs() : std::vector<Value*>();
    for (size_t i = 0; i < node.inputs().size(); ++i) {
      const Value* input = node.inputs()[i];
      if (input == nullptr) continue;
      if (i < parameters.size()) arguments[parameters[i]].push_back(input);
      if (IsShapeOperand({&node, i})) add(input);
    }
  }
  while (!pending.empty()) {
    const auto found = arguments.find(pending.back());
    pending.pop_back();
    if (found != arguments.end()) std::ranges::for_each(found->second, add);
  }
  return operands;
}

}  // namespace onnxmill
