// All the simplifying passes at once, until none finds anything more.

#include "passes/simplify/simplify.h"

#include <algorithm>
#include <array>

namespace onnxmill {
namespace {

struct Part {
  std::string_view name;
  void (*add_rules)(Rewriter&);
};

// For each node, the cheapest way to be rid of it comes first.
constexpr auto kParts = std::to_array<Part>({
    {"lift_constants", LiftConstants},
    {"eliminate_no_ops", EliminateNoOps},
    {"inline_branches", InlineBranches},
    {"resolve_shapes", ResolveShapes},
    {"eliminate_common_subexpressions", EliminateCommonSubexpressions},
    {"fold_constants", FoldConstants},
    {"fuse_runs", FuseRuns},
    {"fuse_pads", FusePads},
    {"fuse_decomposed", FuseDecomposed},
    {"fuse_gemm", FuseGemm},
    {"fuse_into_weights", FuseIntoWeights},
    {"eliminate_duplicate_initializers", EliminateDuplicateInitializers},
});

absl::Status Simplify(Model& model, PassContext& context) {
  const std::vector<std::string> skipped = context.options().Strings("skip");
  Rewriter rewriter(model, context);
  for (const Part& part : kParts) {
    if (std::ranges::count(skipped, part.name) == 0) part.add_rules(rewriter);
  }
  return rewriter.Run();
}

}  // namespace

PassDescriptor SimplifyPass() {
  std::vector<std::string_view> parts(kParts.size());
  std::ranges::transform(kParts, parts.begin(), &Part::name);
  return {
      .name = "simplify",
      .summary = "Make the graph smaller without changing what it computes.",
      .details =
          "Runs lift_constants, eliminate_no_ops, inline_branches, resolve_shapes, "
          "eliminate_common_subexpressions, fold_constants, fuse_runs, fuse_pads, "
          "fuse_decomposed, fuse_gemm, fuse_into_weights and eliminate_duplicate_initializers "
          "until nothing changes. Each of those also removes the nodes and initializers that no "
          "output needs. Inputs, outputs, custom operators, opsets and metadata stay, and a "
          "dynamic model stays dynamic: put fix_shapes first to specialize it. Fusions may change "
          "how results are rounded.",
      .options = {{.key = "skip",
                   .type = OptionType::kString,
                   .summary = "One of those passes to leave out.",
                   .repeated = true,
                   .choices = std::move(parts)},
                  MaxGrowthOption(),
                  MaxFoldSizeOption(),
                  MaxRoundsOption()},
      .reads_weights = true,
      .run = Simplify,
  };
}

}  // namespace onnxmill
