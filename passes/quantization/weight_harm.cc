#include "passes/quantization/weight_harm.h"

#include <algorithm>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "engine/onnx/call_onnx_api.h"
#include "engine/rewrite/observation.h"
#include "engine/verify/output_roles.h"
#include "engine/verify/reference.h"

namespace onnxmill {
namespace {

constexpr size_t kHarmTrials = 48;
// A trial has one sample of a language model, or several of one with small outputs.
constexpr size_t kMostTrialSamples = 8;
constexpr uint64_t kEnoughTrialValues = 1 << 20;

class HarmGauge {
 public:
  HarmGauge(const Model& model, const WeightSettings& settings, PassContext& context)
      : model_(model), settings_(settings), trials_(context.UseTrials()), spill_(context.spill()) {}

  absl::Status Prepare(const Samples& samples, size_t trials) {
    Model copy = model_.Clone();
    ABSL_ASSIGN_OR_RETURN(pairing_, Pair(copy, model_, {}));
    ABSL_RETURN_IF_ERROR(ChooseDecidingOutputs({}, pairing_));
    ABSL_ASSIGN_OR_RETURN(const Runner original, Observing(copy, {}, trials_, spill_));
    uint64_t values = 1;
    const auto count = [&](size_t, const NamedValue& output) {
      for (const Tensor& part : output.parts) values += ElementCount(part.dims()).value_or(0);
      return absl::OkStatus();
    };
    ABSL_RETURN_IF_ERROR(original.Run(samples.Range(0, 1), {.on_output = count}).status());
    samples_ = samples.Range(0, std::clamp<size_t>(kEnoughTrialValues / values, 1,
                                                   std::min(kMostTrialSamples, samples.size())));
    trials_.meter->Expect((trials + 1) * samples_.indices.size());
    ABSL_ASSIGN_OR_RETURN(reference_, Reference::Of(original, samples_, spill_));
    return absl::OkStatus();
  }

  absl::StatusOr<double> HarmOf(std::span<SharedWeight* const> group) const {
    std::vector<SharedWeight> rounded;
    std::ranges::transform(group, std::back_inserter(rounded), [](auto* it) { return *it; });
    ABSL_ASSIGN_OR_RETURN(const Model trial, CopyWith(model_, rounded, settings_, spill_));
    ABSL_ASSIGN_OR_RETURN(const Runner runner, Observing(trial, {}, trials_, spill_));
    Tallies tallies = TalliesFor(pairing_, {});
    ABSL_RETURN_IF_ERROR(reference_.Compare(runner, pairing_, samples_, {}, tallies).status());
    double harm = 0;
    for (size_t i = 0; i < tallies.size(); ++i) {
      if (!pairing_.outputs[i].decides) continue;
      const v1::OutputComparison figures = tallies[i].Figures();
      if (figures.verdict() == v1::VERDICT_DIFFERS || figures.new_non_finite() > 0) {
        harm += 1;
      } else if (tallies[i].kind() >= ScoreKind::kLogits && figures.has_kl()) {
        harm += figures.kl();
      } else {
        harm += (figures.rms_error() * figures.rms_error() / 2) + figures.mismatch();
      }
    }
    return harm;
  }

 private:
  const Model& model_;
  const WeightSettings& settings_;
  const TrialSettings& trials_;
  Spill& spill_;
  Pairing pairing_;
  Selection samples_;
  Reference reference_;
};

struct HarmGroup {
  std::vector<SharedWeight*> weights;
  double harm = 0;
};

// The same for weights that have the same place in repeated blocks.
std::string PlaceOf(const SharedWeight& weight) {
  std::string place = absl::StrCat(weight.job().rows, " ", weight.job().columns);
  for (const WeightReader& reader : weight.holders.front().readers.readers) {
    const Value* result = reader.node->optional_output(0);
    if (result == nullptr || result->uses().empty()) continue;
    const Use& next = result->uses().front();
    absl::StrAppend(&place, " ", next.node->op_type(), next.index);
  }
  return place;
}

// Few enough to leave half of the trials for splitting them.
std::vector<HarmGroup> FirstGroups(std::span<SharedWeight* const> weights) {
  std::map<std::string, size_t> places;
  std::vector<HarmGroup> alike;
  for (SharedWeight* weight : weights) {
    const size_t index = weights.size() <= kHarmTrials
                             ? alike.size()
                             : places.try_emplace(PlaceOf(*weight), alike.size()).first->second;
    (index == alike.size() ? alike.emplace_back() : alike[index]).weights.push_back(weight);
  }
  if (weights.size() <= kHarmTrials) return alike;
  std::vector<HarmGroup> groups(std::min(alike.size(), kHarmTrials / 2));
  for (size_t i = 0; i < alike.size(); ++i) {
    std::ranges::copy(alike[i].weights,
                      std::back_inserter(groups[i * groups.size() / alike.size()].weights));
  }
  return groups;
}

void ShareOut(const HarmGroup& group) {
  const auto size = [](const SharedWeight* it) {
    return static_cast<double>(it->job().matrix->size());
  };
  double total = 0;
  for (const SharedWeight* weight : group.weights) total += size(weight);
  for (SharedWeight* weight : group.weights) weight->harm = group.harm * size(weight) / total;
}

}  // namespace

absl::Status MeasureHarm(const Model& model, std::span<SharedWeight> weights,
                         const WeightSettings& settings, const Samples& samples,
                         PassContext& context) {
  std::vector<SharedWeight*> narrow;
  for (SharedWeight& weight : weights) {
    if (weight.matrix && weight.job().bits == 4) narrow.push_back(&weight);
  }
  if (narrow.empty()) return absl::OkStatus();
  const size_t trials = std::min(narrow.size(), kHarmTrials);
  HarmGauge gauge(model, settings, context);
  ABSL_RETURN_IF_ERROR(gauge.Prepare(samples, trials));
  std::vector<HarmGroup> groups = FirstGroups(narrow);
  for (HarmGroup& group : groups) {
    ABSL_ASSIGN_OR_RETURN(group.harm, gauge.HarmOf(group.weights));
  }
  while (groups.size() < trials) {
    HarmGroup& worst = *std::ranges::max_element(
        groups, {}, [](const HarmGroup& it) { return it.weights.size() > 1 ? it.harm : -1; });
    const auto middle = worst.weights.begin() + (std::ssize(worst.weights) / 2);
    HarmGroup half = {.weights = {middle, worst.weights.end()}};
    worst.weights.erase(middle, worst.weights.end());
    ABSL_ASSIGN_OR_RETURN(half.harm, gauge.HarmOf(half.weights));
    // The sum is not exact, so the rest keeps a little.
    worst.harm = std::max(worst.harm - half.harm, worst.harm / 16);
    groups.push_back(std::move(half));
  }
  std::ranges::for_each(groups, ShareOut);
  context.Note("harm_trials", std::ssize(groups));
  return absl::OkStatus();
}

}  // namespace onnxmill
