#include "passes/precision/harm.h"

#include <algorithm>
#include <bit>
#include <map>
#include <numeric>
#include <utility>

#include "base/text.h"
#include "passes/precision/accuracy_limit.h"

namespace onnxmill {
namespace {

// A trial has one sample of a language model, or several of one with small outputs.
constexpr size_t kUsualTrialSamples = 8;
constexpr uint64_t kEnoughTrialValues = 1 << 20;

struct HarmGroup {
  std::vector<size_t> parts;
  double harm = 0;
};

// One for each part, or else few enough to leave half of the trials for splitting them.
std::vector<HarmGroup> FirstGroups(std::span<const Part> parts) {
  const size_t trials = HarmTrialsFor(parts.size());
  const bool are_few = parts.size() == trials;
  std::map<std::string, size_t> places;
  std::vector<HarmGroup> alike;
  for (size_t i = 0; i < parts.size(); ++i) {
    const size_t index =
        are_few ? i : places.try_emplace(parts[i].place, alike.size()).first->second;
    (index == alike.size() ? alike.emplace_back() : alike[index]).parts.push_back(i);
  }
  if (are_few) return alike;
  std::vector<HarmGroup> groups(std::min(alike.size(), trials / 2));
  for (size_t i = 0; i < alike.size(); ++i) {
    std::ranges::copy(alike[i].parts,
                      std::back_inserter(groups[i * groups.size() / alike.size()].parts));
  }
  return groups;
}

std::vector<double> SharedOut(std::span<const HarmGroup> groups, std::span<const Part> parts) {
  std::vector<double> harms(parts.size());
  for (const HarmGroup& group : groups) {
    double total = 0;
    for (const size_t i : group.parts) total += parts[i].size;
    for (const size_t i : group.parts) harms[i] = group.harm * parts[i].size / total;
  }
  return harms;
}

}  // namespace

absl::StatusOr<HarmGauge> HarmGauge::Of(Model original, const Samples& samples, size_t trials,
                                        size_t runs, RunKinds kinds, PassContext& context) {
  Referee referee(std::move(original), context.UseTrials(), context.spill());
  ABSL_RETURN_IF_ERROR(OnSamples(referee.UseSamples(samples.Some(0, 1, 1))));
  const size_t count = std::clamp<size_t>(
      std::min(kEnoughTrialValues / (referee.output_values() + 1), runs / trials), 1,
      samples.size());
  context.UseTrials().meter->Expect((trials + 1) * count);
  // Files that follow each other are often of one kind.
  const size_t step = samples.size() / count;
  if (count > 1) {
    ABSL_RETURN_IF_ERROR(OnSamples(referee.UseSamples(samples.Some(0, step, step * count))));
  }
  return HarmGauge(std::move(referee), kinds, context.is_for_an_accelerator());
}

absl::StatusOr<double> HarmGauge::Measure(absl::StatusOr<Model> candidate) {
  ABSL_RETURN_IF_ERROR(candidate.status());
  ABSL_ASSIGN_OR_RETURN(const Score score, referee_.Run(*std::move(candidate), criteria_, kinds_));
  return Harm(score);
}

size_t HarmTrialsFor(size_t parts) {
  return std::min<size_t>(parts, size_t{5} * std::bit_width(parts));
}

absl::StatusOr<std::vector<double>> MeasureHarm(Model original, const Samples& samples,
                                                std::span<const Part> parts, RoundParts round,
                                                PassContext& context) {
  if (parts.empty()) return std::vector<double>();
  const size_t trials = HarmTrialsFor(parts.size());
  ABSL_ASSIGN_OR_RETURN(HarmGauge gauge,
                        HarmGauge::Of(std::move(original), samples, trials,
                                      trials * kUsualTrialSamples, {.emulated = true}, context));
  return MeasureHarm(gauge, parts, round, context);
}

absl::StatusOr<std::vector<double>> MeasureHarm(HarmGauge& gauge, std::span<const Part> parts,
                                                RoundParts round, PassContext& context) {
  const size_t trials = HarmTrialsFor(parts.size());
  const auto measure = [&](HarmGroup& group) -> absl::Status {
    ABSL_ASSIGN_OR_RETURN(group.harm, gauge.Measure(round(group.parts)));
    return absl::OkStatus();
  };
  std::vector<HarmGroup> groups = FirstGroups(parts);
  for (HarmGroup& group : groups) ABSL_RETURN_IF_ERROR(measure(group));
  while (groups.size() < trials) {
    HarmGroup& worst = *std::ranges::max_element(
        groups, {}, [](const HarmGroup& it) { return it.parts.size() > 1 ? it.harm : -1; });
    const auto middle = worst.parts.begin() + (std::ssize(worst.parts) / 2);
    HarmGroup half = {.parts = {middle, worst.parts.end()}};
    worst.parts.erase(middle, worst.parts.end());
    ABSL_RETURN_IF_ERROR(measure(half));
    // The sum is not exact, so the rest keeps a little.
    worst.harm = std::max(worst.harm - half.harm, worst.harm / 16);
    groups.push_back(std::move(half));
  }
  context.Note("harm_trials", std::ssize(groups));
  return SharedOut(groups, parts);
}

absl::StatusOr<std::vector<size_t>> PartsToKeep(const Model& model, const SplitSamples& samples,
                                                std::span<const Part> parts, std::string_view noun,
                                                Rounding rounding, RoundParts round,
                                                PassContext& context) {
  std::vector<size_t> ranked(parts.size());
  if (parts.empty()) return ranked;
  std::iota(ranked.begin(), ranked.end(), 0);
  ABSL_ASSIGN_OR_RETURN(
      AccuracyLimit limit,
      AccuracyLimit::Of(model, *samples.held_out, LimitsOf(context.options()), rounding, context));
  std::vector<double> harms;
  const auto passes = [&](size_t kept) -> absl::StatusOr<bool> {
    if (kept > 0 && harms.empty()) {
      ABSL_ASSIGN_OR_RETURN(harms,
                            MeasureHarm(model.Clone(), samples.calibration, parts, round, context));
      std::ranges::stable_sort(ranked, std::greater(), [&](size_t i) { return harms[i]; });
    }
    return limit.IsMetBy(round(std::span(ranked).subspan(kept)));
  };
  ABSL_ASSIGN_OR_RETURN(const std::optional<size_t> kept, LeastThatPasses(parts.size(), passes));
  if (!kept) {
    return limit.Refusal(
        absl::StrCat("with ", parts.size() - 1, " of ", Plural(parts.size(), noun), " in float32"),
        "Loosen the limit, or leave this pass out.");
  }
  context.Note("kept_for_the_limit", static_cast<int64_t>(*kept));
  ranked.resize(*kept);
  return ranked;
}

}  // namespace onnxmill
