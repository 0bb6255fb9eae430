#include "passes/precision/limit_options.h"

#include <absl/strings/str_join.h>
#include <absl/strings/str_replace.h>

#include <algorithm>
#include <array>
#include <format>
#include <functional>

#include "base/error.h"

namespace onnxmill {
namespace {

struct LimitOption {
  std::string_view key;
  void (v1::Tolerance::*set)(double);
  bool (v1::Tolerance::*is_given)() const;
  double (v1::Tolerance::*get)() const;
  bool (v1::OutputComparison::*has_figure)() const;  // Null for what only excuses an output.
  std::string_view summary;

  bool is_share() const { return key.starts_with("min_"); }
};

constexpr auto kLimitOptions = std::to_array<LimitOption>({
    {"min_cosine", &v1::Tolerance::set_min_cosine, &v1::Tolerance::has_min_cosine,
     &v1::Tolerance::min_cosine, &v1::OutputComparison::has_cosine,
     "An accuracy limit: the least cosine similarity of an output. The pass rounds less until "
     "its limits hold, with a margin, on the samples that it does not calibrate on."},
    {"min_agreement", &v1::Tolerance::set_min_agreement, &v1::Tolerance::has_min_agreement,
     &v1::Tolerance::min_agreement, &v1::OutputComparison::has_agreement,
     "A limit on the share of positions that keep their top class."},
    {"min_confident_agreement", &v1::Tolerance::set_min_confident_agreement,
     &v1::Tolerance::has_min_confident_agreement, &v1::Tolerance::min_confident_agreement,
     &v1::OutputComparison::has_confident_agreement,
     "A limit on that share where the original is confident."},
    {"max_kl", &v1::Tolerance::set_max_kl, &v1::Tolerance::has_max_kl, &v1::Tolerance::max_kl,
     &v1::OutputComparison::has_kl, "A limit on the KL divergence of scores."},
    {"max_rms_error", &v1::Tolerance::set_max_rms_error, &v1::Tolerance::has_max_rms_error,
     &v1::Tolerance::max_rms_error, &v1::OutputComparison::has_cosine,
     "A limit on the relative RMS error."},
    {"max_error", &v1::Tolerance::set_max_error, &v1::Tolerance::has_max_error,
     &v1::Tolerance::max_error, &v1::OutputComparison::has_cosine,
     "A limit on the largest relative error."},
    {"max_mismatch", &v1::Tolerance::set_max_mismatch, &v1::Tolerance::has_max_mismatch,
     &v1::Tolerance::max_mismatch, &v1::OutputComparison::has_mismatch,
     "A limit on the share of integers, booleans or strings that differ."},
    {"abs_error", &v1::Tolerance::set_abs_error, &v1::Tolerance::has_abs_error,
     &v1::Tolerance::abs_error, nullptr,
     "Beside a limit: an output whose largest error is no more than this is excused."},
});

absl::Status CheckLimits(const PassOptions& options) {
  for (const LimitOption& limit : kLimitOptions) {
    if (!options.Has(limit.key)) continue;
    const double value = options.Float(limit.key);
    if (limit.is_share() ? value > 0 && value <= 1 : value >= 0) continue;
    return Error(
        Reason::kBadOption, limit.key,
        limit.is_share() ? " is a share above 0 and up to 1, such as 0.98" : " is 0 or more",
        ", not ", options.String(limit.key), ".");
  }
  if (options.Has("max_drop") &&
      (options.Float("max_drop") < 0 || options.Float("max_drop") >= 1)) {
    return Error(Reason::kBadOption, "max_drop is a share from 0 and below 1, such as 0.01, not ",
                 options.String("max_drop"), ".");
  }
  if (!options.Has("abs_error") || HasLimit(options)) return absl::OkStatus();
  return Error(Reason::kBadOption,
               "abs_error limits nothing: it excuses an output from the limits.\nAdd one, such as "
               "max_error.");
}

bool KeepsHarmful(const PassOptions& options) {
  return options.Has("keep_harmful") && options.Bool("keep_harmful");
}

}  // namespace

std::vector<OptionDescriptor> WithLimitOptions(std::vector<OptionDescriptor> options,
                                               bool has_samples_anyway) {
  const auto add = [&](std::string_view key, std::string_view summary) {
    options.push_back({.key = key,
                       .type = OptionType::kFloat,
                       .summary = summary,
                       .needs_samples = !has_samples_anyway});
  };
  for (const LimitOption& limit : kLimitOptions) add(limit.key, limit.summary);
  add("max_drop", "A limit on the share of its task's score that the model loses, by an estimate.");
  options.back().check = CheckLimits;
  return options;
}

OptionDescriptor KeepHarmfulOption() {
  return {.key = "keep_harmful",
          .type = OptionType::kBool,
          .summary =
              "Leave in float32 what does the most harm, as max_drop=0.01 does. A job that "
              "fails its check tries that by itself.",
          .default_value = "false",
          .runs_model = true};
}

bool HasLimit(const PassOptions& options) {
  return options.Has("max_drop") || KeepsHarmful(options) ||
         std::ranges::any_of(kLimitOptions, [&](const auto& it) {
           return it.has_figure != nullptr && options.Has(it.key);
         });
}

Limits LimitsOf(const PassOptions& options) {
  Limits limits;
  for (const LimitOption& limit : kLimitOptions) {
    if (options.Has(limit.key)) (limits.given.*limit.set)(options.Float(limit.key));
  }
  if (KeepsHarmful(options)) limits.max_drop = kUsualDrop;
  if (options.Has("max_drop")) limits.max_drop = options.Float("max_drop");
  return limits;
}

std::vector<std::pair<std::string_view, std::string>> OptionsFor(const Limits& limits) {
  std::vector<std::pair<std::string_view, std::string>> options;
  for (const LimitOption& it : kLimitOptions) {
    if (!(limits.given.*it.is_given)()) continue;
    options.emplace_back(it.key, std::format("{}", (limits.given.*it.get)()));
  }
  if (limits.max_drop) options.emplace_back("max_drop", std::format("{}", *limits.max_drop));
  return options;
}

std::string FaultIn(const v1::Verification& verification) {
  std::string fault = verification.reason().substr(0, verification.reason().find('\n'));
  for (const LimitOption& limit : kLimitOptions) {
    absl::StrReplaceAll({{absl::StrCat("`", limit.key, "`"), limit.key}}, &fault);
  }
  return fault;
}

bool AnyDeciding(const v1::Verification& verification,
                 absl::FunctionRef<bool(const v1::OutputComparison&)> test) {
  const auto counts = [&](const v1::OutputComparison& it) { return it.decides() && test(it); };
  return std::ranges::any_of(verification.outputs(), counts) ||
         std::ranges::any_of(verification.emulated_outputs(), counts) ||
         std::ranges::any_of(verification.optimized_outputs(), counts);
}

absl::Status CheckALimitApplies(const v1::Verification& verification, const v1::Tolerance& given) {
  const auto is_limit = [&](const LimitOption& it) {
    return it.has_figure != nullptr && (given.*it.is_given)();
  };
  if (std::ranges::none_of(kLimitOptions, is_limit)) return absl::OkStatus();
  std::vector<std::string_view> fitting;
  for (const LimitOption& limit : kLimitOptions) {
    if (limit.has_figure == nullptr || !AnyDeciding(verification, std::mem_fn(limit.has_figure))) {
      continue;
    }
    if ((given.*limit.is_given)()) return absl::OkStatus();
    fitting.push_back(limit.key);
  }
  return Error(
      Reason::kBadOption,
      "on these samples, no deciding output has a figure that the limit is for.\nUse one of ",
      absl::StrJoin(fitting, ", "), ".");
}

}  // namespace onnxmill
