#include "passes/optimize/trade.h"

#include <absl/strings/str_format.h>

#include <algorithm>
#include <map>

#include "base/error.h"
#include "base/size.h"
#include "engine/verify/verify.h"
#include "passes/optimize/parts.h"
#include "passes/quantization/quantization.h"

namespace onnxmill {
namespace {

// A smaller gain may be none, and is not worth any accuracy.
constexpr double kMostTimeShare = 1 - kErrorOfTheRates;
constexpr size_t kListedRungs = 16;

class Trade {
 public:
  // `exact` loses nothing, and `base` is what the forms are given to. `chain` makes that.
  Trade(const Model& exact, const Model& base, Chain chain, const Wish& wish,
        const SplitSamples& samples, AccuracyLimit& limit, PassContext& context)
      : exact_(exact),
        chain_(std::move(chain)),
        wish_(wish),
        samples_(samples),
        limit_(limit),
        context_(context),
        quantizer_(base, context) {}

  absl::Status Rank() {
    ABSL_ASSIGN_OR_RETURN(times_, TimeModel::Of(quantizer_.model(), quantizer_.weights(),
                                                samples_.calibration, context_));
    // The first sample, which is the one that is timed, is then a single token too.
    const bool has_steps = context_.UseTrials().recording != nullptr;
    context_.optimization().set_is_timed_by_token(times_->is_for_a_token() && !has_steps);
    std::vector<std::string_view> forms(kFormNames.begin(), kFormNames.end());
    // Fewer bits save time only where reading the weights takes most of it.
    if (!times_->is_for_a_token()) std::erase(forms, "int4");
    if (wish_.is_for_size) forms = {"int8", "int4"};
    ABSL_ASSIGN_OR_RETURN(menu_,
                          MakeMenu(quantizer_, forms, MethodFor(wish_), &samples_, context_));
    const Offers offers = wish_.is_for_size ? OffersBySize(quantizer_, menu_)
                                            : OffersByTime(quantizer_, menu_, *times_);
    ABSL_RETURN_IF_ERROR(CheckSizeIsInReach(offers.Cheapest()));
    if (!wish_.is_for_size && TimeShare(offers.Cheapest()) > kMostTimeShare) {
      context_.optimization().set_remark("int8 would make this model no faster on a CPU.");
      return absl::OkStatus();
    }
    rungs_ = {offers.Cheapest()};
    ABSL_ASSIGN_OR_RETURN(const bool is_settled, wish_.max_size ? false : Meets(0));
    // The other rungs are then only for show, and a rough order will do.
    const size_t runs = RunsForRanking(samples_) / (is_settled ? 8 : 1);
    ABSL_ASSIGN_OR_RETURN(
        std::vector<Picks> ladder,
        RankOffers(quantizer_, menu_, offers, samples_.calibration, runs, context_));
    std::vector<Picks> above;
    // A rung has to gain something on the more exact one after it.
    double bar = kMostTimeShare;
    for (Picks& picks : ladder | std::views::drop(1) | std::views::reverse) {
      const double share = TimeShare(picks);
      if (!wish_.is_for_size && share > bar) continue;
      bar = 0.98 * share;
      above.push_back(std::move(picks));
    }
    std::ranges::move(above | std::views::reverse, std::back_inserter(rungs_));
    return absl::OkStatus();
  }

  // The index of a rung. One past the last stands for the exact model.
  absl::StatusOr<size_t> Choose() {
    if (wish_.max_size) return ChooseBySize();
    ABSL_ASSIGN_OR_RETURN(const std::optional<size_t> least,
                          LeastThatPasses(rungs_.size(), [&](size_t i) { return Meets(i); }));
    size_t chosen = least.value_or(rungs_.size());
    for (size_t step = 1; chosen < rungs_.size(); chosen += std::exchange(step, 2 * step)) {
      ABSL_ASSIGN_OR_RETURN(const bool is_sound, IsConfirmed(chosen));
      if (is_sound) return chosen;
    }
    if (!rungs_.empty()) {
      context_.optimization().set_remark(absl::StrCat(
          "no form that gains anything meets the limits. With the most exact one, ", fault_));
    }
    return rungs_.size();
  }

  // So that the summary has a more exact point to show.
  absl::Status TryOneAbove(size_t chosen) {
    if (chosen + 1 >= rungs_.size() || attempts_.upper_bound(chosen) != attempts_.end()) {
      return absl::OkStatus();
    }
    return Meets(chosen + ((rungs_.size() - chosen + 2) / 3)).status();
  }

  absl::Status Report(size_t chosen, v1::TradePoint exact) {
    v1::Optimization& found = context_.optimization();
    const size_t step = (rungs_.size() / kListedRungs) + 1;
    for (size_t i = 0; i < rungs_.size(); ++i) {
      if (i % step != 0 && !attempts_.contains(i)) continue;
      if (i == chosen) found.set_chosen(found.candidates_size());
      Chain chain = chain_;
      *chain.Add() = PassFor(quantizer_.weights(), menu_, rungs_[i], MethodFor(wish_));
      v1::TradePoint& point = *found.add_candidates();
      point.set_chain(FormatChain(chain));
      ABSL_ASSIGN_OR_RETURN(const uint64_t bytes, BytesAtRung(rungs_[i]));
      point.set_bytes(bytes);
      point.set_time_share(TimeShare(rungs_[i]));
      if (attempts_.contains(i)) attempts_.at(i).Describe(point);
    }
    if (chosen == rungs_.size()) {
      found.set_chosen(found.candidates_size());
    } else {
      const std::vector<v1::Assurance>& assurances = attempts_.at(chosen).assurances;
      found.mutable_assurances()->Assign(assurances.begin(), assurances.end());
    }
    exact.set_time_share(1);
    *found.add_candidates() = std::move(exact);
    return absl::OkStatus();
  }

  bool is_exact(size_t chosen) const { return chosen == rungs_.size(); }
  absl::StatusOr<Model> Apply(size_t chosen) {
    return ApplyPicks(quantizer_, menu_, rungs_[chosen], context_);
  }

  // GPTQ halves the error of 4 bits, and is worth its time where most weights get those.
  static Form::Method MethodFor(const Wish& wish) {
    return wish.is_for_size ? Form::Method::kGptq : Form::Method::kImportance;
  }

 private:
  Plan PlanOf(const Picks& picks) const { return menu_.PlanOf(quantizer_.weights(), picks); }
  double TimeShare(const Picks& picks) const {
    return times_->TimeOf(PlanOf(picks)) / times_->TimeOf(Plan());
  }
  absl::StatusOr<uint64_t> BytesAtRung(const Picks& picks) {
    return SizeWith(quantizer_, PlanOf(picks));
  }

  absl::StatusOr<bool> Meets(size_t rung) {
    if (!attempts_.contains(rung)) {
      ABSL_ASSIGN_OR_RETURN(attempts_[rung], limit_.Try(quantizer_.Try(PlanOf(rungs_[rung]))));
      if (!attempts_[rung].is_met) fault_ = limit_.fault();
    }
    return attempts_[rung].is_met;
  }

  // The job verifies the result on all samples, and in further ways. That must not refuse it.
  absl::StatusOr<bool> IsConfirmed(size_t rung) {
    ABSL_ASSIGN_OR_RETURN(const bool meets, Meets(rung));
    if (!meets) return false;
    ABSL_ASSIGN_OR_RETURN(Model candidate, quantizer_.Try(PlanOf(rungs_[rung])));
    ABSL_ASSIGN_OR_RETURN(
        fault_, FaultOf(std::move(candidate), exact_, Rounding::kInt8, wish_.limits, context_));
    return attempts_[rung].is_met = fault_.empty();
  }

  absl::Status CheckSizeIsInReach(const Picks& smallest) {
    if (!wish_.max_size) return absl::OkStatus();
    ABSL_ASSIGN_OR_RETURN(const uint64_t least, BytesAtRung(smallest));
    if (least <= *wish_.max_size) return absl::OkStatus();
    return Error(Reason::kLimitExceeded, "the model cannot get below about ", FormatSize(least),
                 ", with every weight in its smallest form.\nGive `max_size` ", (least / kKiB) + 1,
                 "KiB or more.");
  }

  // The most exact that fits.
  absl::StatusOr<size_t> ChooseBySize() {
    ABSL_ASSIGN_OR_RETURN(const std::optional<size_t> too_large,
                          LeastThatPasses(rungs_.size(), [&](size_t i) -> absl::StatusOr<bool> {
                            ABSL_ASSIGN_OR_RETURN(const uint64_t bytes, BytesAtRung(rungs_[i]));
                            return bytes > *wish_.max_size;
                          }));
    const size_t chosen = std::max<size_t>(too_large.value_or(rungs_.size()), 1) - 1;
    ABSL_ASSIGN_OR_RETURN(const bool is_sound, IsConfirmed(chosen));
    if (is_sound) return chosen;
    const std::string fault = fault_;
    ABSL_ASSIGN_OR_RETURN(const std::optional<size_t> more,
                          LeastThatPasses(rungs_.size() - chosen - 1,
                                          [&](size_t i) { return Meets(chosen + 1 + i); }));
    ABSL_ASSIGN_OR_RETURN(const uint64_t needed,
                          more ? BytesAtRung(rungs_[chosen + 1 + *more]) : SizeOf(exact_));
    return Error(Reason::kLimitExceeded, "the limits contradict the size: at ",
                 FormatSize(*wish_.max_size), ", ", fault, "\nGive `max_size` ",
                 (needed / kKiB) + 1, "KiB, at which they hold, or ",
                 wish_.limits.given.ByteSizeLong() > 0 ? "loosen that limit."
                                                       : "allow a larger loss with `max_drop`.");
  }

  const Model& exact_;
  const Chain chain_;
  const Wish& wish_;
  const SplitSamples& samples_;
  AccuracyLimit& limit_;
  PassContext& context_;
  Quantizer quantizer_;
  Menu menu_;
  std::optional<TimeModel> times_;
  std::vector<Picks> rungs_;  // From the fastest or smallest.
  std::map<size_t, Attempt> attempts_;
  std::string fault_;  // Of the last one that failed.
};

}  // namespace

absl::Status TradeAccuracy(Model& model, const Chain& chain, const Wish& wish,
                           PassContext& context) {
  Model base = model.Clone();
  Chain to_base = chain;
  PassContext unreported = context.Aside();
  if (wish.is_for_size) {
    ABSL_RETURN_IF_ERROR(RunAndRecord("compress_weights", base, to_base, unreported));
  }
  ABSL_RETURN_IF_ERROR(PrepareForAMenu(base, unreported));
  ABSL_RETURN_IF_ERROR(unreported.reader().status());
  // Own text has to come from the model that quantize_layers would write it with.
  ABSL_ASSIGN_OR_RETURN(const SplitSamples samples,
                        SamplesForAMenu(base, Trade::MethodFor(wish), context));
  // The ranking, and then the tries and the confirmation.
  context.UseTrials().meter->Expect(RunsForRanking(samples) + (8 * samples.held_out->size()));
  ABSL_ASSIGN_OR_RETURN(
      AccuracyLimit limit,
      AccuracyLimit::Of(model, *samples.held_out, wish.limits, Rounding::kInt8, context));

  Trade trade(model, base, std::move(to_base), wish, samples, limit, context);
  ABSL_RETURN_IF_ERROR(trade.Rank());
  ABSL_ASSIGN_OR_RETURN(const size_t chosen, trade.Choose());
  ABSL_RETURN_IF_ERROR(trade.TryOneAbove(chosen));
  ABSL_ASSIGN_OR_RETURN(v1::TradePoint exact, PointFor(model, chain, /*is_exact=*/true));
  ABSL_RETURN_IF_ERROR(trade.Report(chosen, std::move(exact)));
  if (trade.is_exact(chosen)) return absl::OkStatus();
  context.Count("plans_applied");
  // It was held to the limits of 8 bits, whichever forms it has.
  context.NoteRounding(Rounding::kInt8);
  ABSL_ASSIGN_OR_RETURN(model, trade.Apply(chosen));
  return absl::OkStatus();
}

absl::StatusOr<std::string> FaultOf(Model candidate, const Model& exact, Rounding rounding,
                                    const Limits& limits, PassContext& context) {
  ABSL_RETURN_IF_ERROR(AvoidAllTraps(candidate, context));
  std::vector<ConvertedModel> converted;
  converted.emplace_back(std::move(candidate),
                         Lineage{.rounding = rounding, .limits = ToleranceFor(limits)});
  ABSL_ASSIGN_OR_RETURN(const std::vector<v1::Verification> found,
                        Verify(exact, std::move(converted), {}, Occasion::kToConfirm,
                               context.UseTrials(), context.spill()));
  context.Note("choices_confirmed");
  return found.front().verdict() == v1::VERDICT_DIFFERS ? FaultIn(found.front()) : "";
}

absl::StatusOr<v1::TradePoint> PointFor(const Model& model, const Chain& chain, bool is_exact) {
  v1::TradePoint point;
  point.set_chain(FormatChain(chain));
  ABSL_ASSIGN_OR_RETURN(const uint64_t bytes, SizeOf(model));
  point.set_bytes(bytes);
  point.set_meets_limits(is_exact);
  if (is_exact) point.set_drop(0);
  return point;
}

v1::Tolerance LimitsToVerifyWith(const v1::Optimization& found) {
  return ToleranceFor(
      {found.limits(), found.has_max_drop() ? std::optional(found.max_drop()) : std::nullopt});
}

}  // namespace onnxmill
