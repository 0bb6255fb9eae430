// Turns Constant nodes into initializers of the same name.
//
//   c = Constant<value = t>()  ->  initializer c = t

#include "passes/simplify/simplify.h"

namespace onnxmill {

void LiftConstants(Rewriter& rewriter) {
  rewriter.Add("constants_lifted", "Constant()", [](const Match& m) {
    Value& value = *m.node().output();
    const std::optional<Tensor> content = value.constant();
    if (!content || !CanBeInitializer(value)) return false;
    Editor::MakeConstant(value, *content);
    m.editor().Remove(m.node());
    return true;
  });
}

PassDescriptor LiftConstantsPass() {
  return {
      .name = "lift_constants",
      .summary = "Turn Constant nodes into initializers.",
      .details =
          "Those in functions stay, as do those that a subgraph returns, sparse ones, and up to "
          "IR 3 those in subgraphs.",
      .run = RunRules<LiftConstants>,
  };
}

}  // namespace onnxmill
