// Replaces an If whose condition is known by the branch that runs.
//
//   y = If(true) <then: { t = Relu(x) }, else: ...>  ->  y = Relu(x)

#include "engine/edit/branches.h"
#include "passes/simplify/rule_sets.h"

namespace onnxmill {
namespace {

bool Inline(Match& m, Rewriter& rewriter) {
  Graph* branch = TakenBranch(m);
  if (branch == nullptr) return false;
  const InlinedBranch inlined = InlineBranch(m, *branch);
  rewriter.Visit(inlined.links);
  rewriter.Visit(inlined.moved);
  return true;
}

void InlineBranches(Rewriter& rewriter) {
  rewriter.Add("branches_inlined", "If<then_branch, else_branch>(condition)",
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
