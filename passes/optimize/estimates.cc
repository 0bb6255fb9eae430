#include "passes/optimize/estimates.h"

#include <absl/strings/str_format.h>

#include "base/error.h"
#include "base/size.h"
#include "passes/optimize/parts.h"
#include "passes/quantization/quantization.h"

namespace onnxmill {
namespace {

constexpr double kLeastGainOfFusion = 0.02;

struct TimeRange {
  double in_floats;
  double least;
};

// At the sizes of the job's samples, or of made-up ones.
absl::StatusOr<TimeRange> TimeRangeOf(Model model, PassContext& unreported) {
  ABSL_RETURN_IF_ERROR(PrepareForAMenu(model, unreported));
  const Quantizer quantizer(model, unreported);
  ABSL_ASSIGN_OR_RETURN(const SplitSamples samples, ReadSamples(model, {}, unreported));
  ABSL_ASSIGN_OR_RETURN(const TimeModel times,
                        TimeModel::Of(model, quantizer.weights(), samples.calibration, unreported));
  return TimeRange{times.TimeOf(Plan()), times.LeastTime()};
}

absl::StatusOr<bool> IsFasterWhenFused(const Model& model, PassContext& unreported) {
  Model fused = model.Clone();
  Chain chain;
  ABSL_RETURN_IF_ERROR(RunAndRecord("fuse_attention", fused, chain, unreported));
  if (unreported.counter("attentions_fused") == 0) return false;
  // A decoder gains with the length of its text, which no sample shows.
  if (unreported.counter("with_a_cache") > 0 || MayWriteText(model)) return true;
  ABSL_ASSIGN_OR_RETURN(const TimeRange before, TimeRangeOf(model.Clone(), unreported));
  ABSL_ASSIGN_OR_RETURN(const TimeRange after, TimeRangeOf(std::move(fused), unreported));
  return after.least < (1 - kLeastGainOfFusion) * before.least;
}

}  // namespace

absl::StatusOr<std::string> WhatSamplesMayGain(const Model& model, bool is_for_size,
                                               PassContext unreported) {
  if (is_for_size) {
    Model base = model.Clone();
    ABSL_RETURN_IF_ERROR(PrepareForAMenu(base, unreported));
    Quantizer quantizer(base, unreported);
    ABSL_ASSIGN_OR_RETURN(const Menu menu, MakeMenu(quantizer, std::span(kFormNames).last(3),
                                                    Form::Method::kNearest, nullptr, unreported));
    const Picks smallest = OffersBySize(quantizer, menu).Cheapest();
    ABSL_ASSIGN_OR_RETURN(const uint64_t bytes,
                          SizeWith(quantizer, menu.PlanOf(quantizer.weights(), smallest)));
    return absl::StrCat(" With `samples`, it may get as small as ", FormatSize(bytes), ".");
  }
  ABSL_ASSIGN_OR_RETURN(const TimeRange times, TimeRangeOf(model.Clone(), unreported));
  const double share = times.least / times.in_floats;
  if (share > 1 - kErrorOfTheRates) {
    return " At the sizes of made-up inputs, int8 would make it no faster on a CPU.";
  }
  return absl::StrFormat(" With `samples`, int8 may take as little as %.0f%% of the time.",
                         100 * share);
}

absl::StatusOr<bool> GainsByFusedAttention(const Model& model, PassContext unreported) {
  absl::StatusOr<bool> gains = IsFasterWhenFused(model, unreported);
  // The opset cannot be raised, or there are no inputs to take sizes from.
  for (const Reason reason : {Reason::kCannotConvert, Reason::kBadSample, Reason::kBadUsage}) {
    if (HasReason(gains.status(), reason)) return false;
  }
  return gains;
}

}  // namespace onnxmill
