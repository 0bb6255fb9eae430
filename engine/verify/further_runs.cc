// The referee's runs beyond those that score a candidate on all samples.

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <random>
#include <set>
#include <utility>
#include <vector>

#include "engine/operators/traits.h"
#include "engine/runtime/isolation.h"
#include "engine/runtime/timing.h"
#include "engine/verify/layers.h"
#include "engine/verify/referee.h"
#include "engine/verify/score_limits.h"
#include "engine/verify/second_step.h"
#include "engine/verify/task_figures.h"

namespace onnxmill {
namespace {

// For the runs that only have to show what kind of model it is.
constexpr size_t kFewSamples = 4;

// For runs without which the verdict stands as it is.
absl::Status UnlessRefused(const absl::Status& status) {
  const bool is_refusal =
      HasReason(status, Reason::kCannotConvert) || HasReason(status, Reason::kLimitExceeded);
  return is_refusal ? absl::OkStatus() : status;
}

Selection Repeated(Selection selection, size_t least) {
  for (size_t i = 0; selection.indices.size() < least; ++i) {
    selection.indices.push_back(size_t{selection.indices[i]});
  }
  return selection;
}

OwnFigures ByName(const Pairing& pairing, const Tallies& tallies) {
  OwnFigures figures;
  for (size_t i = 0; i < tallies.size(); ++i) {
    figures[pairing.outputs[i].name] = tallies[i].Figures();
  }
  return figures;
}

// As opposed to a run that has begun, and run out of memory.
bool IsKnownNotToFit(const absl::Status& status) {
  return HasReason(status, Reason::kLimitExceeded) && !HasRunOut(status);
}

}  // namespace

// Noise that is scaled by zero leaves an output as good as any, so only another run tells whether
// it is random. Each sample goes through twice, since a new session may start from the same seed.
absl::Status Referee::RepeatIfRandom() {
  const Model& model = original_.model();
  if (std::ranges::none_of(model.AllNodes(), [](const Node& it) { return Has(it, kRandom); })) {
    return absl::OkStatus();
  }
  const Pairing itself = PairWithItself(model);
  const Selection few = samples_->Range(0, std::min(round_size_, 2 * kFewSamples));
  Tallies tallies(itself.outputs.size());
  const auto run = [&] {
    return reference_.Compare(original_, itself, Repeated(few, 2 * few.indices.size()), {}, tallies)
        .status();
  };
  ABSL_RETURN_IF_ERROR(RunIsolated(trials_, spill_, run, tallies));
  repeated_ = ByName(itself, tallies);
  return absl::OkStatus();
}

absl::Status Referee::Time(const Candidate& candidate, Score& score) {
  // The time of a batch cannot be held against that of one sample.
  if (score.optimized.outputs.empty() || score.pairing.rows > 1 ||
      candidate.criteria.origin.is_for_an_accelerator) {
    return absl::OkStatus();
  }
  std::array<Timing, 2> timings;
  const auto run = [&]() -> absl::Status {
    const Selection first = samples_->Range(*round_, *round_ + 1);
    ABSL_ASSIGN_OR_RETURN(
        timings, TimeInTurns({original_, first},
                             {candidate.runner, reference_.InputsFor(score.pairing, first)}));
    return absl::OkStatus();
  };
  const absl::Status status = RunIsolated(trials_, spill_, run, timings);
  const auto& [before, after] = timings;
  if (!status.ok() || before.low <= 0) return UnlessRefused(status);
  score.facts.set_original_seconds(before.median);
  score.facts.set_converted_seconds(after.median);
  score.facts.set_least_time_ratio(after.low / before.high);
  score.facts.set_greatest_time_ratio(after.high / before.low);
  return absl::OkStatus();
}

absl::Status Referee::RunSecondStep(const Candidate& candidate, Score& score) {
  const Pairing& pairing = score.pairing;
  if (!HasASecondStep(pairing) || score.plain.outputs.empty() || score.original_failure) {
    return absl::OkStatus();
  }
  // A model that gives one label for each sample needs more of them.
  const bool has_few_positions =
      std::ranges::any_of(score.plain.outputs, [&](const OutputTally& it) {
        return it.positions() > 0 && it.positions() < kEnoughPositions * samples_->size();
      });
  const size_t count = std::min(round_size_, (has_few_positions ? 8 : 2) * kFewSamples);
  if (*round_ + count > samples_->size()) ABSL_RETURN_IF_ERROR(EnterRound(0));
  const Selection few = samples_->Range(*round_, *round_ + count);
  trials_.meter->Expect(3 * few.indices.size());
  absl::Status too_large;  // The verdict would be weaker without the step, so this is an error.
  for (const StepLength length : {StepLength::kAsBefore, StepLength::kOneToken}) {
    Reference expected;
    const auto run_original = [&]() -> absl::Status {
      const Selection next = SecondStep(few, pairing, &PairedOutput::original, reference_, length);
      ABSL_ASSIGN_OR_RETURN(expected, Reference::Of(original_, next, spill_));
      return absl::OkStatus();
    };
    const RunOptions options = {.optimize = !score.optimized.outputs.empty(),
                                .exact_sums = candidate.criteria.origin.is_for_an_accelerator};
    RunScore& result = score.second_step;
    const auto run_candidate = [&]() -> absl::Status {
      ABSL_ASSIGN_OR_RETURN(
          const Reference own,
          Reference::Of(candidate.runner, reference_.InputsFor(pairing, few), spill_, options));
      const Selection next = SecondStep(few, pairing, &PairedOutput::name, own, length);
      return expected.Compare(candidate.runner, pairing, next, options, result.outputs).status();
    };
    absl::Status status = RunIsolated(trials_, spill_, run_original, expected);
    if (HasReason(status, Reason::kCannotConvert)) continue;
    if (status.ok()) {
      result.outputs = TalliesLike(score.plain.outputs);
      status = RunIsolated(trials_, spill_, run_candidate, result.outputs);
    }
    if (!status.ok()) result.outputs.clear();
    if (!IsKnownNotToFit(status)) return NoteFailure(status, result.failure);
    too_large = WithContext(status, "in a second step");
  }
  return too_large;
}

absl::Status Referee::MeasureWobble(Score& score) {
  absl::StatusOr<ProbedModel> probed = WithProbes(
      original_.model(), {DataType::kFloat, DataType::kFloat16, DataType::kBfloat16}, spill_);
  if (!probed.ok()) return UnlessRefused(probed.status());
  const Runner dithered(std::move(probed->model), trials_, spill_);
  std::vector<uint32_t> random(probed->values.size());
  std::ranges::generate(random, std::mt19937(trials_.seed));
  const auto dither = [&](const Observed& seen) {
    const ProbedValue& value = probed->values[seen.id];
    if (value.is_rounded) Dither(seen.values, value.type, random[seen.id]);
  };
  const Pairing itself = PairWithItself(original_.model());
  Tallies tallies(itself.outputs.size());
  trials_.meter->Expect(samples_->size() + std::max(samples_->size(), kFewSamples));
  for (size_t begin = 0; begin < samples_->size(); begin += round_size_) {
    const auto run = [&] {
      return reference_
          .Compare(dithered, itself, Repeated(Round(begin), kFewSamples), {.observer = dither},
                   tallies)
          .status();
    };
    absl::Status status = EnterRound(begin);
    if (status.ok()) status = RunIsolated(trials_, spill_, run, tallies, random);
    if (!status.ok()) return UnlessRefused(status);
  }
  score.wobble = ByName(itself, tallies);
  return absl::OkStatus();
}

absl::Status Referee::FindLayers(const Candidate& candidate, const OriginalNames& renamed,
                                 Score& score) {
  const Tallies& tallies = score.truest_run();
  std::set<size_t> worst;
  for (size_t i = 0; i < tallies.size() && worst.size() < kFewSamples; ++i) {
    if (score.pairing.outputs[i].decides) worst.insert(tallies[i].worst_sample());
  }
  if (worst.empty()) return absl::OkStatus();
  trials_.meter->Expect(2 * worst.size());
  Pairing singly = score.pairing;
  singly.rows = 1;
  const auto run = [&]() -> absl::Status {
    ABSL_ASSIGN_OR_RETURN(
        const std::vector<v1::LayerError> layers,
        CompareLayers(original_.model(), candidate.runner.model(), singly, renamed,
                      samples_->Select({worst.begin(), worst.end()}), trials_, spill_));
    score.facts.mutable_layers()->Assign(layers.begin(), layers.end());
    return absl::OkStatus();
  };
  return UnlessRefused(RunIsolated(trials_, spill_, run, score.facts));
}

}  // namespace onnxmill
