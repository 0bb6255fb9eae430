#include "passes/quantization/budget.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <utility>

#include "absl/strings/str_format.h"
#include "base/text.h"
#include "engine/onnx/call_onnx_api.h"
#include "engine/verify/output_roles.h"
#include "engine/verify/reference.h"

namespace onnxmill {
namespace {

constexpr size_t kLeastSamples = 4;

// The worst of the deciding outputs.
struct Accuracy {
  bool is_enough = true;
  double cosine = 1;
  double agreement = 1;

  std::string Describe(const v1::Tolerance& limits) const {
    return absl::StrCat(
        limits.has_min_cosine() ? absl::StrFormat("a cosine of %.5f", cosine) : "",
        limits.has_min_cosine() && limits.has_min_agreement() ? " and " : "",
        limits.has_min_agreement() ? absl::StrFormat("an agreement of %.4f", agreement) : "");
  }
};

// Compares candidates with the float model, on the samples that were not calibrated on.
class Referee {
 public:
  Referee(const Criteria& criteria, const TrialSettings& trials, Spill& spill)
      : criteria_(criteria), trials_(trials), spill_(spill) {}

  absl::Status Prepare(const Model& model, const Samples& samples) {
    Model copy = model.Clone();
    ABSL_ASSIGN_OR_RETURN(pairing_, Pair(copy, model, {}));
    ABSL_RETURN_IF_ERROR(ChooseDecidingOutputs({}, pairing_));
    const Runner original(std::move(copy), trials_, spill_);
    ABSL_ASSIGN_OR_RETURN(const Feeds feeds, samples.Read(samples.All().largest));
    ABSL_ASSIGN_OR_RETURN(const RunNeeds needs, original.Needs(feeds));
    std::vector<size_t> indices;
    for (size_t i = 1;
         i < samples.size() && indices.size() < std::max(RoundSize(needs), kLeastSamples); i += 2) {
      indices.push_back(i);
    }
    held_out_ = samples.Select(std::move(indices));
    trials_.meter->Expect(size());
    ABSL_ASSIGN_OR_RETURN(reference_, Reference::Of(original, held_out_, spill_));
    return absl::OkStatus();
  }

  size_t size() const { return held_out_.indices.size(); }

  absl::StatusOr<Accuracy> Score(Model candidate, bool exact_sums) const {
    Tallies tallies = TalliesFor(pairing_, criteria_);
    trials_.meter->Expect(size());
    ABSL_RETURN_IF_ERROR(reference_
                             .Compare(Runner(std::move(candidate), trials_, spill_), pairing_,
                                      held_out_, {.optimize = true, .exact_sums = exact_sums},
                                      tallies)
                             .status());
    ABSL_RETURN_IF_ERROR(SettleWhichAreScores(pairing_, criteria_, {&tallies}));
    Accuracy accuracy;
    for (size_t i = 0; i < tallies.size(); ++i) {
      if (!pairing_.outputs[i].decides) continue;
      const v1::OutputComparison figures = Judge(tallies[i], criteria_);
      accuracy.is_enough &= figures.verdict() == v1::VERDICT_PASSED;
      const bool is_broken =
          figures.new_non_finite() > 0 ||
          (!figures.has_cosine() && !figures.has_mismatch() && !figures.reason().empty());
      if (figures.has_cosine() || is_broken) {
        accuracy.cosine = std::min(accuracy.cosine, is_broken ? 0 : figures.cosine());
      }
      if (is_broken) accuracy.agreement = 0;
      if (!figures.has_agreement()) continue;
      accuracy.agreement = std::min(accuracy.agreement, figures.agreement());
      ABSL_RETURN_IF_ERROR(CheckCanTell(tallies[i].positions()));
    }
    return accuracy;
  }

 private:
  // One changed position should not be past the limit.
  absl::Status CheckCanTell(uint64_t positions) const {
    const double limit = criteria_.given.min_agreement();
    const double needed = limit < 1 ? std::ceil((1 / (1 - limit)) - 1e-6) : 0;
    if (static_cast<double>(positions) >= needed) return absl::OkStatus();
    return Error(Reason::kBadSample, "min_agreement=", limit, " takes at least ", needed,
                 " positions to judge on, and the half of the samples that is kept for that has ",
                 positions, ".\nGive more samples, or a lower limit.");
  }

  const Criteria& criteria_;
  const TrialSettings& trials_;
  Spill& spill_;
  Pairing pairing_;
  Selection held_out_;
  Reference reference_;
};

}  // namespace

std::vector<OptionDescriptor> BudgetOptions() {
  return {{.key = "min_cosine",
           .type = OptionType::kFloat,
           .summary = "Leave the fewest layers in float that keep this cosine similarity, on each "
                      "sample that was not calibrated on.",
           .needs_samples = true,
           .check = [](const PassOptions& it) { return Budget::Of(it).status(); }},
          {.key = "min_agreement",
           .type = OptionType::kFloat,
           .summary = "The same, for the share of positions that keep their top class.",
           .needs_samples = true}};
}

std::string DescribeHarm(const Int8Layer& layer) {
  return absl::StrFormat("8 bits would add %.2g%% of noise to its result",
                         100 * std::sqrt(layer.harm));
}

absl::StatusOr<std::optional<Budget>> Budget::Of(const PassOptions& options) {
  Budget budget;
  budget.criteria_.rounding = Rounding::kInt8;
  v1::Tolerance& limits = budget.criteria_.given;
  for (const char* key : {"min_cosine", "min_agreement"}) {
    if (!options.Has(key) || (options.Float(key) > 0 && options.Float(key) <= 1)) continue;
    return Error(Reason::kBadOption, key, " is a share above 0 and up to 1, such as 0.98, not ",
                 options.String(key), ".");
  }
  if (options.Has("min_cosine")) limits.set_min_cosine(options.Float("min_cosine"));
  if (options.Has("min_agreement")) limits.set_min_agreement(options.Float("min_agreement"));
  return budget.criteria_.names_a_measure() ? std::optional(budget) : std::nullopt;
}

absl::StatusOr<Selection> Budget::CalibrationPart(const Samples& samples) {
  if (samples.size() < kLeastSamples) {
    return Error(Reason::kBadSample,
                 "a limit is judged on the half of the samples that is not calibrated on, so it "
                 "takes at least ",
                 kLeastSamples, ", not ", samples.size(),
                 ".\nGive more, or save the rows of a batch as files of their own.");
  }
  std::vector<size_t> indices;
  for (size_t i = 0; i < samples.size(); i += 2) indices.push_back(i);
  return samples.Select(std::move(indices));
}

absl::Status Budget::Spend(const Model& model, const Samples& samples, Write write,
                           std::vector<const Int8Layer*>& layers, KeptNodes& kept,
                           PassContext& context) const {
  if (layers.empty()) return absl::OkStatus();
  Referee referee(criteria_, context.UseTrials(), context.spill());
  ABSL_RETURN_IF_ERROR(referee.Prepare(model, samples));
  std::vector<const Int8Layer*> ranked = layers;
  std::ranges::stable_sort(ranked, std::greater(), &Int8Layer::harm);
  const auto without_worst = [&](size_t count) {
    std::vector<const Int8Layer*> rest(ranked.begin() + static_cast<ptrdiff_t>(count),
                                       ranked.end());
    std::ranges::sort(rest);  // Back into the model's order.
    return rest;
  };

  // Leaving fewer than `least` in float is too few, and `enough` will do. All of them is no answer.
  std::map<size_t, Accuracy> tried;
  size_t least = 0;
  size_t enough = ranked.size();
  while (least < enough) {
    const size_t count =
        enough == ranked.size() ? std::min(2 * least, enough - 1) : (least + enough) / 2;
    ABSL_ASSIGN_OR_RETURN(Model candidate, write(without_worst(count)));
    ABSL_ASSIGN_OR_RETURN(
        tried[count], referee.Score(std::move(candidate), context.outcome().is_for_an_accelerator));
    if (tried[count].is_enough) {
      enough = count;
    } else {
      least = count + 1;
    }
  }
  if (enough == ranked.size()) {
    const auto& [count, best] = *std::ranges::max_element(tried, {}, [&](const auto& it) {
      return criteria_.given.has_min_agreement() ? std::pair(it.second.agreement, it.second.cosine)
                                                 : std::pair(it.second.cosine, 0.0);
    });
    return Error(
        Reason::kCannotConvert, "no choice of layers meets the limit. The best was ",
        best.Describe(criteria_.given), ", with ", count, " of ", Plural(ranked.size(), "layer"),
        " in float.\nLower the limit, try calibrate, or use to_float16 or quantize_weights.");
  }
  for (const Int8Layer* layer : std::span(ranked).first(enough)) {
    kept.emplace(layer->node, absl::StrCat(DescribeHarm(*layer), ", past the limit"));
  }
  layers = without_worst(enough);
  context.Note("kept_for_the_limit", static_cast<int64_t>(enough));
  context.Note("held_out_samples", static_cast<int64_t>(referee.size()));
  context.Note("choices_tried", std::ssize(tried));
  return absl::OkStatus();
}

}  // namespace onnxmill
