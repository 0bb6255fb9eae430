#include "passes/simplify/rule_sets.h"

namespace onnxmill {
namespace {

constexpr char kDefaultRounds[] = "20";

}  // namespace

OptionDescriptor MaxGrowthOption() {
  return {"max_growth", OptionType::kSize,
          "How much new constants may add to the model in all. By default, 0.5% of its tensors."};
}

OptionDescriptor MaxFoldSizeOption() {
  return {"max_fold_size", OptionType::kSize,
          "Leave a node whose inputs or results are larger. Reshapes, casts and transposes are "
          "folded at any size.",
          "32MiB"};
}

OptionDescriptor MaxRoundsOption() {
  return {.key = "max_rounds",
          .type = OptionType::kInt,
          .summary = "Stop with a warning if the model still changes after this many rounds.",
          .default_value = kDefaultRounds,
          .check = [](const PassOptions& options) {
            return options.Int("max_rounds") >= 1
                       ? absl::OkStatus()
                       : Error(Reason::kBadOption, "max_rounds must be at least 1.");
          }};
}

OptionDescriptor TrustDimNamesOption() {
  return {"trust_dim_names", OptionType::kBool,
          "Take axes of the inputs that have one name for one size, which leaves fewer nodes. "
          "Exporters do not always mean that, and runtimes do not check it.",
          "false"};
}

absl::Status RunRuleSets(std::span<const PassDescriptor> passes, Model& model,
                         PassContext& context) {
  const PassOptions& options = context.options();
  const Rewriter::Limits limits = {
      .max_growth =
          options.Has("max_growth") ? options.Size("max_growth") : model.tensor_bytes() / 200,
      .max_fold_size = options.Has("max_fold_size") ? options.Size("max_fold_size") : 0,
      .max_rounds =
          options.Has("max_rounds") ? options.Int("max_rounds") : std::stoll(kDefaultRounds),
      .hints = options.Has("trust_dim_names") && options.Bool("trust_dim_names") ? Hints::kNames
                                                                                 : Hints::kTypes,
      .filters = context.bounds().filters};
  Rewriter rewriter(model, limits, context);
  for (const PassDescriptor& pass : passes) pass.add_rules(rewriter);
  return rewriter.Run();
}

}  // namespace onnxmill
