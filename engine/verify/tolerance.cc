#include "engine/verify/tolerance.h"

#include <algorithm>
#include <array>
#include <string>

#include "absl/strings/str_format.h"
#include "base/text.h"
#include "engine/verify/task_figures.h"
#include "engine/verify/task_limits.h"

namespace onnxmill {
namespace {

// docs/performance.md says how these were chosen, and what they make of real models.
constexpr double kMinConfidentAgreement = 0.94;
constexpr double kMaxKl = 0.6;
constexpr double kGrossKl = 3;
// A mask has a large error as soon as its edges move by a pixel.
constexpr double kMaxMaskError = 0.55;
// Two confidences that are nearer than this mean the same, however small they are.
constexpr double kSameConfidence = 1e-3;

struct LossyDefaults {
  Rounding rounding;
  double max_rms_error;
  double gross_rms_error;  // An output of zeros has 1.
  double max_mismatch;
};

constexpr auto kLossyDefaults = std::to_array<LossyDefaults>({
    {Rounding::kFloat16Weights, 0.15, 0.15, 0.02},
    {Rounding::kFloat16, 0.15, 0.15, 0.02},
    {Rounding::kInt8, 0.2, 0.9, 0.07},
    {Rounding::kBfloat16, 0.2, 0.9, 0.07},
    {Rounding::kInt4, 0.3, 0.9, 0.15},
});

const LossyDefaults& DefaultsFor(Rounding rounding) {
  return *std::ranges::find(kLossyDefaults, rounding, &LossyDefaults::rounding);
}

// Another order of arithmetic errs by a few times what one draw of noise does.
v1::Tolerance LosslessLimits(const v1::OutputComparison& wobble) {
  const double bend = wobble.has_cosine() ? 1 - wobble.cosine() : 0;
  v1::Tolerance limits;
  limits.set_max_error(std::max(1e-4, 8 * wobble.max_rel_error()));
  limits.set_min_cosine(1 - std::max(1e-7, std::min(64 * bend, (4 * bend) + 1e-4)));
  limits.set_max_mismatch(std::min(4 * wobble.mismatch(), 1.0));
  return limits;
}

v1::Tolerance GrossLimits(const OutputTally& tally, Rounding rounding) {
  v1::Tolerance limits;
  if (tally.kind() >= ScoreKind::kLogits) limits.set_max_kl(kGrossKl);
  // On noise, a sound classifier may well move most of its probability to another class.
  if (tally.kind() != ScoreKind::kProbabilities || rounding <= Rounding::kFloat16) {
    limits.set_max_rms_error(DefaultsFor(rounding).gross_rms_error);
  }
  if (tally.labels() >= kEnoughPositions) limits.set_max_mismatch(0.5);
  return limits;
}

bool HoldsConfidences(const OutputTally& tally) {
  return tally.purpose() && tally.purpose()->holds_confidences;
}

bool HasFigure(const v1::OutputComparison& figures, v1::Measure measure) {
  return std::ranges::count(figures.task_figures(), measure, &v1::TaskFigure::measure) > 0;
}

v1::Tolerance AccuracyLimits(const OutputTally& tally, const v1::OutputComparison& figures,
                             Rounding rounding) {
  const LossyDefaults& row = DefaultsFor(rounding);
  const bool ranks =
      tally.kind() >= ScoreKind::kLikelyLogits && figures.confident_positions() >= kEnoughPositions;
  const bool is_sure = tally.kind() >= ScoreKind::kLogits && figures.has_kl();
  v1::Tolerance limits;
  if (ranks) limits.set_min_confident_agreement(kMinConfidentAgreement);
  if (tally.kind() >= ScoreKind::kLikelyLogits) limits.set_max_kl(kMaxKl);
  // The size of the error counts unless the output's task is measured. Scores may have a larger
  // one.
  const bool is_measured = HasFigure(figures, v1::MEASURE_LOST_BOXES) ||
                           (is_sure && HasFigure(figures, v1::MEASURE_LOST_SCORE));
  if (!is_measured) {
    limits.set_max_rms_error(is_sure || ranks ? 2 * row.max_rms_error : row.max_rms_error);
  }
  if (tally.kind() == ScoreKind::kFeatures && rounding > Rounding::kFloat16) {
    limits.set_max_rms_error(HoldsConfidences(tally) ? kMaxMaskError
                                                     : kFeatureLeeway * row.max_rms_error);
  }
  limits.set_max_mismatch(row.max_mismatch);
  return limits;
}

// A measure of the user's takes the place of ours, if there is a figure to hold it against.
bool HasOwnMeasure(const Criteria& criteria, const v1::OutputComparison& figures) {
  const v1::Tolerance& given = criteria.given;
  return given.has_max_rms_error() ||
         (given.has_min_cosine() && criteria.rounding != Rounding::kNone) ||
         (figures.has_kl() && (given.has_max_kl() || given.has_min_agreement())) ||
         (figures.has_confident_agreement() && given.has_min_confident_agreement());
}

v1::Tolerance LimitsFor(const OutputTally& tally, const v1::OutputComparison& figures,
                        const Criteria& criteria, const v1::OutputComparison& wobble) {
  const v1::Tolerance& given = criteria.given;
  const bool is_lossless = criteria.rounding == Rounding::kNone;
  v1::Tolerance limits = LosslessLimits(wobble);
  if (!is_lossless) {
    limits = criteria.inputs_are_made_up ? GrossLimits(tally, criteria.rounding)
                                         : AccuracyLimits(tally, figures, criteria.rounding);
    if (limits.has_max_mismatch()) {
      limits.set_max_mismatch(std::min(criteria.leeway * limits.max_mismatch(), 0.5));
    }
    if (HoldsConfidences(tally) && tally.kind() != ScoreKind::kProbabilities) {
      limits.set_abs_error(kSameConfidence);
    }
  }
  if (HasOwnMeasure(criteria, figures)) {
    const v1::Tolerance ours = std::exchange(limits, {});
    if (ours.has_max_mismatch()) limits.set_max_mismatch(ours.max_mismatch());
  }
  if (given.has_min_agreement()) limits.clear_max_mismatch();
  limits.MergeFrom(given);
  return limits;
}

std::string Percent(double share) { return absl::StrFormat("%.4g%%", 100 * share); }

// Both are empty for an output that is within its limits.
struct Excess {
  std::string reason;
  std::string_view limit;  // Empty for a fault that no limit allows.
};

Excess FirstExcess(const v1::Tolerance& limits, const v1::OutputComparison& it) {
  const auto past = [](const std::string& figure, const char* name, double limit) {
    return Excess{absl::StrFormat("%s, and `%s` is %.7g", figure, name, limit), name};
  };
  if (it.new_non_finite() > 0) {
    return {absl::StrCat("has ", Plural(it.new_non_finite(), "value"),
                         " that only one model gives as NaN or infinity")};
  }
  if (limits.has_max_mismatch() && it.mismatch() > limits.max_mismatch()) {
    return past("differs in " + Percent(it.mismatch()) + " of its values", "max_mismatch",
                limits.max_mismatch());
  }
  if (it.has_cosine() && it.max_abs_error() <= limits.abs_error()) return {};
  if (it.has_agreement() && it.agreement() < limits.min_agreement()) {
    return past("keeps its top class at " + Percent(it.agreement()) + " of positions",
                "min_agreement", limits.min_agreement());
  }
  if (it.has_confident_agreement() && it.confident_agreement() < limits.min_confident_agreement()) {
    return past(absl::StrCat("keeps its top class at ", Percent(it.confident_agreement()),
                             " of the ", Plural(it.confident_positions(), "position"),
                             " where the original is confident"),
                "min_confident_agreement", limits.min_confident_agreement());
  }
  if (limits.has_max_kl() && it.kl() > limits.max_kl()) {
    return past(absl::StrFormat("has a KL divergence of %.3g", it.kl()), "max_kl", limits.max_kl());
  }
  if (limits.has_max_error() && it.max_rel_error() > limits.max_error()) {
    return past(absl::StrFormat("has a relative error of %.3g (%.3g absolute, cosine %.7f)",
                                it.max_rel_error(), it.max_abs_error(), it.cosine()),
                "max_error", limits.max_error());
  }
  if (limits.has_max_rms_error() && it.rms_error() > limits.max_rms_error()) {
    return past(absl::StrFormat("has an RMS error of %.3g", it.rms_error()), "max_rms_error",
                limits.max_rms_error());
  }
  if (limits.has_min_cosine() && it.has_cosine() && it.cosine() < limits.min_cosine()) {
    return past(absl::StrFormat("has a cosine similarity of %.7f", it.cosine()), "min_cosine",
                limits.min_cosine());
  }
  return {};
}

}  // namespace

v1::Standard Criteria::standard() const {
  if (rounding == Rounding::kNone) return v1::STANDARD_LOSSLESS;
  return inputs_are_made_up ? v1::STANDARD_GROSS_ERRORS : v1::STANDARD_ACCURACY;
}

bool Criteria::names_a_score_limit() const {
  return given.has_max_kl() || given.has_min_agreement() || given.has_min_confident_agreement();
}

bool Criteria::names_a_measure() const {
  return given.has_min_cosine() || given.has_max_rms_error() || names_a_score_limit();
}

v1::OutputComparison HoldToLimits(const OutputTally& tally, const Criteria& criteria,
                                  const v1::OutputComparison& wobble) {
  v1::OutputComparison figures = tally.Figures();
  if (figures.verdict() != v1::VERDICT_UNSPECIFIED) return figures;
  *figures.mutable_tolerance() = LimitsFor(tally, figures, criteria, wobble);
  auto [reason, limit] = FirstExcess(figures.tolerance(), figures);
  const v1::Tolerance& given = criteria.given;
  const bool is_replaced = tally.labels() > 0
                               ? given.has_max_mismatch() || given.has_min_agreement()
                               : HasOwnMeasure(criteria, figures);
  const bool is_excused = figures.tolerance().has_abs_error() && figures.has_cosine() &&
                          figures.max_abs_error() <= figures.tolerance().abs_error();
  std::string fault = HoldToTaskLimits(tally, criteria, is_replaced || is_excused, figures);
  if (reason.empty()) reason = std::move(fault);
  figures.set_reason(reason);
  figures.set_exceeded_limit(limit);
  figures.set_verdict(reason.empty() ? v1::VERDICT_PASSED : v1::VERDICT_DIFFERS);
  return figures;
}

}  // namespace onnxmill
