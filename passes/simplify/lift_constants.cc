// Turns Constant nodes into initializers of the same name.
//
//   c = Constant<value = t>()  ->  initializer c = t

#include "passes/simplify/rule_sets.h"

namespace onnxmill {
namespace {

void LiftConstants(Rewriter& rewriter) {
  rewriter.Add("constants_lifted", "Constant<*>()", [](Match& m) {
    Value& value = *m.node().output();
    const std::optional<Tensor> content = value.constant();
    if (!content || !CanBeInitializer(value)) return false;
    m.MakeConstant(value, *content);
    m.Remove(m.node());
    return true;
  });
}

}  // namespace

PassDescriptor LiftConstantsPass() {
  return {
      .name = "lift_constants",
      .summary = "Turn Constant nodes into initializers.",
      .details =
          "Those in functions stay, as do those that a subgraph returns, sparse ones, and up to "
          "IR 3 those in subgraphs.",
      .add_rules = LiftConstants,
  };
}

}  // namespace onnxmill
