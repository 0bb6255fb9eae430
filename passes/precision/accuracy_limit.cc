#include "passes/precision/accuracy_limit.h"

#include <absl/strings/str_format.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/error.h"
#include "base/text.h"
#include "engine/rewrite/runtime_traps.h"
#include "engine/runtime/recording.h"
#include "engine/verify/drop.h"
#include "engine/verify/margin.h"
#include "passes/precision/split_samples.h"
#include "protocol/verification.h"

namespace onnxmill {
namespace {

constexpr size_t kMostAssurances = 100;

}  // namespace

void Attempt::Describe(v1::TradePoint& point) const {
  point.set_drop(drop);
  point.set_meets_limits(is_met);
  *point.mutable_worst_output() = worst_output;
}

v1::Tolerance ToleranceFor(const Limits& limits) {
  static_assert(kDropOfTheDefaults == kDropAtTheDefaultLimits);
  v1::Tolerance tolerance = ToleranceForADrop(limits.max_drop.value_or(0));
  tolerance.MergeFrom(limits.given);
  return tolerance;
}

absl::Status AvoidAllTraps(Model& model, const PassContext& context) {
  PassContext unreported = context.Aside();
  ABSL_ASSIGN_OR_RETURN(const Traps traps, FindTraps(model, unreported.reader()));
  return traps.empty() ? absl::OkStatus() : AvoidTraps(model, traps, unreported);
}

AccuracyLimit::AccuracyLimit(Model original, const Samples& samples, Limits limits,
                             Rounding rounding, PassContext& context)
    : context_(context),
      referee_(std::move(original), context.UseTrials(), context.spill()),
      limits_(std::move(limits)),
      criteria_{.given = ToleranceFor(limits_),
                .rounding = rounding,
                .origin = {.is_for_an_accelerator = context.is_for_an_accelerator()}},
      samples_(samples.size()),
      has_real_samples_(!samples.are_made_up()) {}

absl::StatusOr<AccuracyLimit> AccuracyLimit::Of(const Model& original, Samples held_out,
                                                Limits limits, Rounding rounding,
                                                PassContext& context) {
  Model copy = original.Clone();
  ABSL_RETURN_IF_ERROR(AvoidAllTraps(copy, context));
  AccuracyLimit limit(std::move(copy), held_out, std::move(limits), rounding, context);
  context.UseTrials().meter->Expect(held_out.size());
  ABSL_RETURN_IF_ERROR(OnSamples(limit.referee_.UseSamples(std::move(held_out))));
  return limit;
}

absl::StatusOr<Attempt> AccuracyLimit::Try(absl::StatusOr<Model> candidate) {
  ABSL_RETURN_IF_ERROR(candidate.status());
  ABSL_RETURN_IF_ERROR(AvoidAllTraps(*candidate, context_));
  context_.Note("choices_tried");
  context_.UseTrials().meter->Expect(samples_);
  // ONNX Runtime has no bfloat16 arithmetic.
  const RunKinds kinds = {.emulated = true, .optimized = criteria_.rounding != Rounding::kBfloat16};
  ABSL_ASSIGN_OR_RETURN(const Score score, referee_.Run(*std::move(candidate), criteria_, kinds));
  const v1::Verification verification = Judge(score, criteria_);
  fault_ = FaultIn(verification);
  if (verification.verdict() == v1::VERDICT_NOT_VERIFIED) {
    const bool is_about_an_output = AnyDeciding(
        verification, [](const auto& it) { return it.verdict() == v1::VERDICT_NOT_VERIFIED; });
    return Error(
        Reason::kCannotConvert, "the limit cannot be judged: ", fault_,
        is_about_an_output ? "\nName the other outputs with `outputs`." : "\nLeave the limit out.");
  }
  ABSL_RETURN_IF_ERROR(CheckCanTell(score));
  Attempt attempt = {.is_met = verification.verdict() == v1::VERDICT_PASSED};
  if (attempt.is_met) ABSL_RETURN_IF_ERROR(CheckALimitApplies(verification, limits_.given));
  if (score.truest_run().empty() || score.optimized.failure) return attempt;

  attempt.drop = 0;
  Weigh(score, score.truest_run(), attempt);
  if (&score.truest_run() != &score.optimized.outputs) {
    Weigh(score, score.optimized.outputs, attempt);
  }
  if (attempt.is_met && limits_.max_drop && attempt.drop > *limits_.max_drop) {
    attempt.is_met = false;
    fault_ = absl::StrFormat("it loses about %.2g%% of its score, and max_drop is %g.",
                             100 * attempt.drop, *limits_.max_drop);
  }
  return attempt;
}

void AccuracyLimit::Weigh(const Score& score, const Tallies& run, Attempt& attempt) {
  const bool is_first = attempt.worst_output.name().empty();
  for (size_t i = 0; i < run.size(); ++i) {
    const PairedOutput& output = score.pairing.outputs[i];
    if (!output.decides) continue;
    const std::string name = Shorten(Printable(output.name), 200);
    const v1::OutputComparison figures = run[i].Figures();
    if (const double drop = DropOf(run[i]);
        drop > attempt.drop || attempt.worst_output.name().empty()) {
      attempt.drop = drop;
      attempt.worst_output = figures;
      attempt.worst_output.set_name(name);
    }
    const bool is_excused = limits_.given.has_abs_error() && figures.has_cosine() &&
                            figures.max_abs_error() <= limits_.given.abs_error();
    if (is_excused || !has_real_samples_) continue;
    for (auto& [assurance, is_enough] : MarginsOf(run[i], limits_.given, samples_)) {
      assurance.set_output(name);
      if (attempt.is_met && !is_enough) {
        attempt.is_met = false;
        fault_ = absl::StrFormat("%s=%g may not hold on new data. For the output %s, %s",
                                 assurance.limit_name(), assurance.limit(), Quote(name),
                                 assurance.text());
      }
      const Recording* recording = context_.UseTrials().recording.get();
      const bool is_a_proof = recording == nullptr || recording->are_independent;
      if (is_first && is_a_proof && attempt.assurances.size() < kMostAssurances) {
        attempt.assurances.push_back(std::move(assurance));
      }
    }
  }
}

absl::StatusOr<bool> AccuracyLimit::IsMetBy(absl::StatusOr<Model> candidate) {
  ABSL_ASSIGN_OR_RETURN(const Attempt attempt, Try(std::move(candidate)));
  if (!attempt.is_met) return false;
  v1::Optimization& found = context_.optimization();
  *found.mutable_limits() = limits_.given;
  if (limits_.max_drop) found.set_max_drop(*limits_.max_drop);
  found.clear_candidates();
  attempt.Describe(*found.add_candidates());
  found.mutable_assurances()->Assign(attempt.assurances.begin(), attempt.assurances.end());
  return true;
}

absl::Status AccuracyLimit::CheckCanTell(const Score& score) const {
  const double limit = criteria_.given.min_agreement();
  const double needed = limit < 1 ? std::ceil((1 / (1 - limit)) - 1e-6) : 0;
  std::optional<std::string> silent;
  bool any_tells = false;
  for (size_t i = 0; const OutputTally& tally : score.truest_run()) {
    const PairedOutput& output = score.pairing.outputs[i++];
    if (!output.decides || tally.Figures().verdict() == v1::VERDICT_DIFFERS) continue;
    // Scores show how near a miss was. Of labels, one changed position should not be past the
    // limit.
    if (tally.labels() > 0 && static_cast<double>(tally.labels()) < needed && limit > 0) {
      return Error(Reason::kBadSample, "min_agreement=", limit, " takes at least ", needed,
                   " labels to judge on, and the samples that are held out for that have ",
                   tally.labels(), ".\nGive more samples, or a lower limit.");
    }
    if (!tally.is_telling() && tally.Has(v1::ROLE_BOXES)) {
      return Error(Reason::kBadSample,
                   "the samples cannot tell a sound model from a harmed one: the original detects "
                   "nothing in them.\nGive samples that show what it is to find.");
    }
    any_tells |= tally.is_telling();
    if (!silent) silent = output.name;
  }
  if (any_tells || !silent) return absl::OkStatus();
  return Error(Reason::kBadSample,
               "the samples cannot tell a sound model from a harmed one: the output ",
               Quote(*silent), " has one value for all of them.\nGive samples of several kinds.");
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
