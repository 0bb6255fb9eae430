#include "engine/edit/branches.h"

#include <algorithm>

namespace onnxmill {
namespace {

// Before this, Identity does not take every type.
constexpr int64_t kFirstOpsetWithAnyIdentity = 16;

bool CanInline(const Graph& branch, const NodeBuilder& choice) {
  const auto fits_identity = [&](const Declaration& output) {
    const onnx::TypeProto& type = output.proto.type();
    return choice.opset() >= kFirstOpsetWithAnyIdentity ||
           (!type.has_sequence_type() && !type.has_optional_type());
  };
  const std::list<Declaration>& outputs = branch.declarations(Role::kOutput);
  return branch.inputs().empty() && outputs.size() == choice.node().outputs().size() &&
         std::ranges::all_of(outputs, fits_identity) &&
         (branch.initializers().empty() || choice.node().graph().takes_initializers());
}

}  // namespace

Graph* TakenBranch(const NodeBuilder& choice) {
  const std::optional<Ints> condition = choice.facts(choice.input(0)).ints();
  if (!condition || condition->size() != 1) return nullptr;
  const Attribute& taken =
      *choice.node().attribute(condition->front() != 0 ? "then_branch" : "else_branch");
  return taken.graphs.size() == 1 && CanInline(*taken.graphs.front(), choice)
             ? &*taken.graphs.front()
             : nullptr;
}

InlinedBranch InlineBranch(NodeBuilder& choice, Graph& branch) {
  const std::vector<Value*> results = branch.outputs();
  InlinedBranch inlined;
  for (Node& node : branch.nodes()) inlined.moved.push_back(&node);
  choice.graph().Absorb(branch, choice.node());
  inlined.links = choice.ForwardAll(results);
  return inlined;
}

}  // namespace onnxmill
