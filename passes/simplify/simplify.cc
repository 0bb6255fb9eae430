// All the simplifying passes at once, until none finds anything more.

#include "passes/simplify/simplify.h"

#include <algorithm>

#include "absl/strings/str_join.h"
#include "base/size.h"
#include "passes/registry.h"
#include "passes/simplify/rule_sets.h"

namespace onnxmill {
namespace {

absl::Status Simplify(Model& model, PassContext& context) {
  const std::vector<std::string> skipped = context.options().Strings("skip");
  std::vector<PassDescriptor> parts = RuleSetPasses();
  std::erase_if(parts,
                [&](const auto& part) { return std::ranges::count(skipped, part.name) > 0; });
  return RunRuleSets(parts, model, context);
}

}  // namespace

absl::Status TrySimplify(Model& model, const PassContext& context) {
  PassOptions options;
  options.Add("max_fold_size", absl::StrCat(*ParseSize(*MaxFoldSizeOption().default_value)));
  PassContext aside = context.Aside(std::move(options));
  return Simplify(model, aside);
}

PassDescriptor SimplifyPass() {
  std::vector<std::string_view> parts;
  for (const PassDescriptor& part : RuleSetPasses()) parts.push_back(part.name);
  return {
      .name = "simplify",
      .summary = "Make the graph smaller without changing what it computes.",
      .details = absl::StrCat(
          "Runs ", absl::StrJoin(parts.begin(), parts.end() - 1, ", "), " and ", parts.back(),
          " until nothing changes. Each of those also removes the nodes and initializers that no "
          "output needs. Inputs, outputs, custom operators, opsets and metadata stay, and a "
          "dynamic model stays dynamic: put fix_shapes first to specialize it. Fusions may change "
          "how results are rounded."),
      .options = {{.key = "skip",
                   .type = OptionType::kString,
                   .summary = "One of those passes to leave out.",
                   .repeated = true,
                   .choices = parts},
                  MaxGrowthOption(),
                  MaxFoldSizeOption(),
                  MaxRoundsOption(),
                  TrustDimNamesOption()},
      .reads_weights = true,
      .run = Simplify,
  };
}

}  // namespace onnxmill
