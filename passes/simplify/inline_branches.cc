// Replaces an If whose condition is known by the branch that runs.
//
//   y = If(true) <then: { t = Relu(x) }, else: ...>  ->  y = Relu(x)

#include <algorithm>

#include "passes/simplify/rule_sets.h"

namespace onnxmill {
namespace {

// Before this, Identity does not take every type.
constexpr int64_t kFirstOpsetWithAnyIdentity = 16;

bool CanInline(const Graph& branch, const Match& m) {
  const auto fits_identity = [&](const Declaration& output) {
    const onnx::TypeProto& type = output.proto.type();
    return m.opset() >= kFirstOpsetWithAnyIdentity ||
           (!type.has_sequence_type() && !type.has_optional_type());
  };
  const std::list<Declaration>& outputs = branch.declarations(Role::kOutput);
  return branch.inputs().empty() && outputs.size() == m.node().outputs().size() &&
         std::ranges::all_of(outputs, fits_identity) &&
         (branch.initializers().empty() || m.node().graph().takes_initializers());
}

bool Inline(Match& m, Rewriter& rewriter) {
  Node& choice = m.node();
  const std::optional<Ints> condition = m.facts(m["condition"]).ints();
  if (!condition || condition->size() != 1) return false;
  const Attribute& taken =
      *choice.attribute(condition->front() != 0 ? "then_branch" : "else_branch");
  if (taken.graphs.size() != 1 || !CanInline(*taken.graphs.front(), m)) return false;

  Graph& branch = *taken.graphs.front();
  Graph& graph = choice.graph();
  const std::vector<Value*> results = branch.outputs();
  std::vector<Node*> moved;
  for (Node& node : branch.nodes()) moved.push_back(&node);
  graph.Absorb(branch, choice);
  rewriter.Visit(m.ForwardAll(results));
  rewriter.Visit(moved);
  return true;
}

void InlineBranches(Rewriter& rewriter) {
  rewriter.Add("branches_inlined", "If(condition)",
               [&rewriter](Match& m) { return Inline(m, rewriter); });
}

}  // namespace

PassDescriptor InlineBranchesPass() {
  return {
      .name = "inline_branches",
      .summary = "Replace an If whose condition is known by the branch that runs.",
      .details = "The condition may be a constant, or follow from shapes.",
      .add_rules = InlineBranches,
  };
}

}  // namespace onnxmill
