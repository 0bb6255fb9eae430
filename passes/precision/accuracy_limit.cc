#include "passes/precision/accuracy_limit.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <functional>
#include <utility>

#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "engine/rewrite/runtime_traps.h"
#include "passes/precision/split_samples.h"

namespace onnxmill {
namespace {

struct LimitOption {
  std::string_view key;
  void (v1::Tolerance::*set)(double);
  bool (v1::OutputComparison::*has_figure)() const;  // Null for what only excuses an output.
  std::string_view summary;

  bool is_share() const { return key.starts_with("min_"); }
};

constexpr auto kLimitOptions = std::to_array<LimitOption>({
    {"min_cosine", &v1::Tolerance::set_min_cosine, &v1::OutputComparison::has_cosine,
     "An accuracy limit: the least cosine similarity of an output. The pass rounds less until "
     "its limits hold on every other sample, and calibrates on the rest."},
    {"min_agreement", &v1::Tolerance::set_min_agreement, &v1::OutputComparison::has_agreement,
     "A limit on the share of positions that keep their top class."},
    {"min_confident_agreement", &v1::Tolerance::set_min_confident_agreement,
     &v1::OutputComparison::has_confident_agreement,
     "A limit on that share where the original is confident."},
    {"max_kl", &v1::Tolerance::set_max_kl, &v1::OutputComparison::has_kl,
     "A limit on the KL divergence of scores."},
    {"max_rms_error", &v1::Tolerance::set_max_rms_error, &v1::OutputComparison::has_cosine,
     "A limit on the relative RMS error."},
    {"max_error", &v1::Tolerance::set_max_error, &v1::OutputComparison::has_cosine,
     "A limit on the largest relative error."},
    {"max_mismatch", &v1::Tolerance::set_max_mismatch, &v1::OutputComparison::has_mismatch,
     "A limit on the share of integers, booleans or strings that differ."},
    {"abs_error", &v1::Tolerance::set_abs_error, nullptr,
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
  if (!options.Has("abs_error") || HasLimit(options)) return absl::OkStatus();
  return Error(Reason::kBadOption,
               "abs_error limits nothing: it excuses an output from the limits.\nAdd one, such as "
               "max_error.");
}

// The job does the same to its result, after the last pass.
absl::Status AvoidAllTraps(Model& model, const PassContext& context) {
  PassContext unreported = context.Aside();
  ABSL_ASSIGN_OR_RETURN(const Traps traps, FindTraps(model, unreported.reader()));
  return traps.empty() ? absl::OkStatus() : AvoidTraps(model, traps, unreported);
}

// A verdict's reason without its advice. Clients would spell a limit in backticks as their own
// flag.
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

// A candidate must not pass only because no output has the figures that the user has limited.
absl::Status CheckALimitApplies(const v1::Verification& verification, const PassOptions& options) {
  std::vector<std::string_view> fitting;
  for (const LimitOption& limit : kLimitOptions) {
    if (limit.has_figure == nullptr || !AnyDeciding(verification, std::mem_fn(limit.has_figure))) {
      continue;
    }
    if (options.Has(limit.key)) return absl::OkStatus();
    fitting.push_back(limit.key);
  }
  return Error(
      Reason::kBadOption,
      "on these samples, no deciding output has a figure that the limit is for.\nUse one of ",
      absl::StrJoin(fitting, ", "), ".");
}

}  // namespace

std::vector<OptionDescriptor> WithLimitOptions(std::vector<OptionDescriptor> options,
                                               bool has_samples_anyway) {
  for (const LimitOption& limit : kLimitOptions) {
    options.push_back({.key = limit.key,
                       .type = OptionType::kFloat,
                       .summary = limit.summary,
                       .needs_samples = !has_samples_anyway});
  }
  options.back().check = CheckLimits;
  return options;
}

bool HasLimit(const PassOptions& options) {
  return std::ranges::any_of(kLimitOptions, [&](const auto& it) {
    return it.has_figure != nullptr && options.Has(it.key);
  });
}

AccuracyLimit::AccuracyLimit(Model original, size_t samples, Rounding rounding,
                             PassContext& context)
    : context_(context),
      referee_(std::move(original), context.UseTrials(), context.spill()),
      criteria_{.rounding = rounding,
                .origin = {.is_for_an_accelerator = context.outcome().is_for_an_accelerator ||
                                                    context.UseTrials().is_for_an_accelerator}},
      samples_(samples) {
  for (const LimitOption& limit : kLimitOptions) {
    if (!context.options().Has(limit.key)) continue;
    (criteria_.given.*limit.set)(context.options().Float(limit.key));
  }
}

absl::StatusOr<AccuracyLimit> AccuracyLimit::Of(const Model& original, Samples held_out,
                                                Rounding rounding, PassContext& context) {
  Model copy = original.Clone();
  ABSL_RETURN_IF_ERROR(AvoidAllTraps(copy, context));
  AccuracyLimit limit(std::move(copy), held_out.size(), rounding, context);
  context.UseTrials().meter->Expect(held_out.size());
  ABSL_RETURN_IF_ERROR(OnSamples(limit.referee_.UseSamples(std::move(held_out))));
  return limit;
}

absl::StatusOr<bool> AccuracyLimit::IsMetBy(absl::StatusOr<Model> candidate) {
  ABSL_RETURN_IF_ERROR(candidate.status());
  ABSL_RETURN_IF_ERROR(AvoidAllTraps(*candidate, context_));
  context_.Note("choices_tried");
  context_.UseTrials().meter->Expect(samples_);
  // ONNX Runtime has no bfloat16 arithmetic.
  const RunKinds kinds = {.emulated = true, .optimized = criteria_.rounding != Rounding::kBfloat16};
  ABSL_ASSIGN_OR_RETURN(const Score score, referee_.Run(*std::move(candidate), criteria_, kinds));
  ABSL_RETURN_IF_ERROR(CheckCanTell(score));
  const v1::Verification verification = Judge(score, criteria_);
  fault_ = FaultIn(verification);
  if (verification.verdict() == v1::VERDICT_DIFFERS) return false;
  if (verification.verdict() == v1::VERDICT_PASSED) {
    ABSL_RETURN_IF_ERROR(CheckALimitApplies(verification, context_.options()));
    return true;
  }
  const bool is_about_an_output = AnyDeciding(
      verification, [](const auto& it) { return it.verdict() == v1::VERDICT_NOT_VERIFIED; });
  return Error(
      Reason::kCannotConvert, "the limit cannot be judged: ", fault_,
      is_about_an_output ? "\nName the other outputs with `outputs`." : "\nLeave the limit out.");
}

// One changed position should not be past the limit.
absl::Status AccuracyLimit::CheckCanTell(const Score& score) const {
  const double limit = criteria_.given.min_agreement();
  const double needed = limit < 1 ? std::ceil((1 / (1 - limit)) - 1e-6) : 0;
  const Tallies& run =
      score.optimized.outputs.empty() ? score.truest_run() : score.optimized.outputs;
  for (const OutputTally& tally : run) {
    if (!tally.Figures().has_agreement() || static_cast<double>(tally.positions()) >= needed) {
      continue;
    }
    return Error(Reason::kBadSample, "min_agreement=", limit, " takes at least ", needed,
                 " positions to judge on, and the half of the samples that is kept for that has ",
                 tally.positions(), ".\nGive more samples, or a lower limit.");
  }
  return absl::OkStatus();
}

absl::Status AccuracyLimit::Refusal(std::string_view last, std::string_view advice) const {
  return Error(Reason::kCannotConvert, "nothing that was tried meets the limit: ", last, ", ",
               fault_, "\n", advice);
}

absl::StatusOr<std::optional<size_t>> LeastThatPasses(
    size_t n, absl::FunctionRef<absl::StatusOr<bool>(size_t)> passes) {
  size_t low = 0;  // Every count below it fails.
  std::optional<size_t> least;
  while (low < least.value_or(n)) {
    const size_t count = least ? (low + *least) / 2 : std::min(2 * low, n - 1);
    ABSL_ASSIGN_OR_RETURN(const bool has_passed, passes(count));
    if (has_passed) {
      least = count;
    } else {
      low = count + 1;
    }
  }
  return least;
}

}  // namespace onnxmill
