#include "engine/verify/referee.h"

#include <algorithm>
#include <random>
#include <set>
#include <utility>

#include "base/text.h"
#include "engine/operators/traits.h"
#include "engine/runtime/isolation.h"
#include "engine/verify/layers.h"
#include "engine/verify/rounding.h"
#include "engine/verify/score_limits.h"

namespace onnxmill {
namespace {

// For the runs that only have to show what kind of model it is.
constexpr size_t kFewSamples = 4;
constexpr uint64_t kRoundScratchBytes = 2 * kGiB;
constexpr uint64_t kMostInARound = 256;

bool IsIntegerKernel(const std::string& op_type) {
  const Traits* traits = FindTraits(op_type);
  return traits != nullptr && (traits->flags & kIsIntegerLayer) != 0;
}

// A run that ONNX Runtime refuses or crashes in is a finding. Any other error ends the job.
absl::Status NoteFailure(const absl::Status& status, std::optional<std::string>& failure) {
  if (!HasReason(status, Reason::kCannotConvert)) return status;
  failure = status.message();
  return absl::OkStatus();
}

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

}  // namespace

absl::StatusOr<Candidate> Referee::Prepare(Model model, Pairing pairing, Criteria criteria) const {
  Score score = {.pairing = std::move(pairing)};
  ABSL_ASSIGN_OR_RETURN(score.own_rounding, RoundingOf(model));
  score.facts.set_quantized_layers(std::ranges::count_if(model.AllNodes(), ComputesInIntegers));
  std::optional<Runner> emulated;
  if (score.own_rounding >= Rounding::kFloat16) {
    absl::StatusOr<ProbedModel> probed =
        WithProbes(model, {DataType::kFloat16, DataType::kBfloat16}, spill_);
    ABSL_RETURN_IF_ERROR(NoteFailure(probed.status(), score.emulated.failure));
    if (probed.ok() && !probed->values.empty()) {
      emulated.emplace(std::move(probed->model), trials_, spill_);
      score.halves = std::move(probed->values);
      score.overflows.resize(score.halves.size());
    }
  }
  score.is_beyond_the_runtime =
      model.opset() > kMaxRuntimeOpset ||
      std::ranges::count(score.halves, DataType::kBfloat16, &ProbedValue::type) > 0;
  return Candidate{Runner(std::move(model), trials_, spill_), std::move(emulated),
                   std::move(criteria), std::move(score)};
}

absl::Status Referee::UseSamples(Samples samples, std::span<const Candidate> candidates) {
  samples_ = std::move(samples);
  const Selection all = samples_->All();
  ABSL_ASSIGN_OR_RETURN(const Feeds feeds, all.read(all.largest));
  ABSL_ASSIGN_OR_RETURN(RunNeeds most, original_.Needs(feeds));
  round_size_ =
      std::clamp<uint64_t>(kRoundScratchBytes / (most.scratch_bytes + 1), 1, kMostInARound);
  // A refusal names a size that does for every run.
  for (const Candidate& it : candidates) {
    ABSL_ASSIGN_OR_RETURN(const Feeds own,
                          Reference().InputsFor(it.blank.pairing, all).read(all.largest));
    for (const Runner* runner : {&it.runner, it.emulated ? &*it.emulated : nullptr}) {
      ABSL_ASSIGN_OR_RETURN(const RunNeeds needs,
                            runner != nullptr ? runner->Needs(own) : RunNeeds());
      if (needs.least_memory > most.least_memory) most = needs;
    }
  }
  ABSL_RETURN_IF_ERROR(original_.CheckFits(most));
  round_.reset();
  ABSL_RETURN_IF_ERROR(EnterRound(0));

  facts_.set_samples(samples_->size());
  facts_.set_pieces(reference_.pieces());
  facts_.clear_dims();
  for (const auto& [name, size] : samples_->dims()) {
    (*facts_.mutable_dims())[Shorten(Printable(name), 200)] = size;
  }
  facts_.mutable_warnings()->Assign(samples_->warnings().begin(), samples_->warnings().end());
  return RepeatIfRandom();
}

absl::Status Referee::EnterRound(size_t begin) {
  if (round_ == begin) return absl::OkStatus();
  round_.reset();
  reference_ = {};
  const auto run = [&]() -> absl::Status {
    ABSL_ASSIGN_OR_RETURN(reference_, Reference::Of(original_, Round(begin), spill_));
    return absl::OkStatus();
  };
  ABSL_RETURN_IF_ERROR(RunIsolated(*trials_.meter, spill_, run, reference_));
  round_ = begin;
  return absl::OkStatus();
}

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
  ABSL_RETURN_IF_ERROR(RunIsolated(*trials_.meter, spill_, run, tallies));
  repeated_ = ByName(itself, tallies);
  return absl::OkStatus();
}

absl::Status Referee::TryOptimizer(bool is_timed) {
  RunSummary summary;
  const auto run = [&]() -> absl::Status {
    ABSL_ASSIGN_OR_RETURN(
        summary, original_.Run(samples_->Range(0, 1), {.optimize = true, .is_timed = is_timed}));
    return absl::OkStatus();
  };
  std::optional<std::string> failure;
  ABSL_RETURN_IF_ERROR(NoteFailure(RunIsolated(*trials_.meter, spill_, run, summary), failure));
  optimizer_takes_original_ = !failure;
  if (failure) {
    facts_.add_warnings(
        "the result was run only without ONNX Runtime's optimizer, which fails on the original: " +
        Shorten(*failure, 300));
  } else if (is_timed) {
    facts_.set_original_seconds(summary.seconds);
  }
  return absl::OkStatus();
}

absl::StatusOr<std::vector<Score>> Referee::Run(std::span<const Candidate> candidates,
                                                RunKinds kinds) {
  if (kinds.timed && !optimizer_takes_original_) ABSL_RETURN_IF_ERROR(TryOptimizer(true));
  kinds.optimized = kinds.optimized && optimizer_takes_original_.value_or(true);
  std::vector<Score> scores;
  for (const Candidate& candidate : candidates) {
    Score& score = scores.emplace_back(candidate.blank);
    score.facts.MergeFrom(facts_);
    score.repeated = repeated_;
    for (size_t i = 0; i < samples_->size(); ++i) score.sample_names.push_back(samples_->name(i));
  }
  std::optional<std::string> failure;
  for (size_t begin = 0; begin < samples_->size() && !failure; begin += round_size_) {
    ABSL_RETURN_IF_ERROR(NoteFailure(EnterRound(begin), failure));
    for (size_t i = 0; i < scores.size() && !failure; ++i) {
      ABSL_RETURN_IF_ERROR(RunRound(candidates[i], kinds, scores[i]));
    }
  }
  // Optimizing the original takes much memory, so without a time to take it is tried only to see
  // whether a candidate is to blame.
  const auto has_failed = [](const Score& it) { return it.optimized.failure.has_value(); };
  if (!optimizer_takes_original_ && std::ranges::any_of(scores, has_failed)) {
    ABSL_RETURN_IF_ERROR(TryOptimizer(false));
    if (!*optimizer_takes_original_) return Run(candidates, kinds);
  }
  for (size_t i = 0; i < scores.size(); ++i) {
    scores[i].original_failure = failure;
    ABSL_RETURN_IF_ERROR(SettleWhichAreScores(candidates[i].criteria, scores[i]));
  }
  return scores;
}

absl::StatusOr<Score> Referee::Run(Model candidate, const Criteria& criteria, RunKinds kinds) {
  Model original = original_.model().Clone();
  ABSL_ASSIGN_OR_RETURN(Pairing pairing, Pair(original, candidate, trials_));
  ABSL_ASSIGN_OR_RETURN(const Candidate prepared,
                        Prepare(std::move(candidate), std::move(pairing), criteria));
  ABSL_ASSIGN_OR_RETURN(std::vector<Score> scores, Run({&prepared, 1}, kinds));
  return std::move(scores.front());
}

absl::Status Referee::RunRound(const Candidate& candidate, RunKinds kinds, Score& score) const {
  const Criteria& criteria = candidate.criteria;
  const bool emulates = kinds.emulated && candidate.emulated;
  if (kinds.plain || (!emulates && !kinds.optimized)) {
    ABSL_RETURN_IF_ERROR(Compare(candidate.runner, {}, criteria, score, score.plain).status());
  }
  // The emulation computes in float32, so it may run where the candidate cannot.
  if (emulates && (!score.plain.failure || score.is_beyond_the_runtime)) {
    const auto round = [&](const Observed& seen) {
      RoundAsADeviceWould(seen.values, score.halves[seen.id].type, score.overflows[seen.id]);
    };
    ABSL_RETURN_IF_ERROR(
        Compare(*candidate.emulated, {.observer = round}, criteria, score, score.emulated)
            .status());
  }
  if (score.plain.failure || !kinds.optimized) return absl::OkStatus();
  const bool exact_sums = criteria.origin.is_for_an_accelerator;
  const bool is_measured = kinds.timed && round_ == 0 && !exact_sums;
  // The time of a batch cannot be held against that of one sample.
  const RunOptions options = {.optimize = true,
                              .is_timed = is_measured && score.pairing.rows == 1,
                              .exact_sums = exact_sums,
                              .lists_kernels = is_measured && score.facts.quantized_layers() > 0};
  ABSL_ASSIGN_OR_RETURN(const RunSummary run,
                        Compare(candidate.runner, options, criteria, score, score.optimized));
  if (score.optimized.failure) return absl::OkStatus();
  if (options.is_timed) score.facts.set_converted_seconds(run.seconds);
  if (options.lists_kernels) {
    score.facts.set_integer_kernels(std::ranges::count_if(run.kernels, IsIntegerKernel));
  }
  return absl::OkStatus();
}

// Adds this round to `run`, which is one of those of `score`.
absl::StatusOr<RunSummary> Referee::Compare(const Runner& runner, const RunOptions& options,
                                            const Criteria& criteria, Score& score,
                                            RunScore& run) const {
  RunSummary summary;
  if (run.failure) return summary;
  if (round_ == 0) run.outputs = TalliesFor(score.pairing, criteria);
  const auto compare = [&]() -> absl::Status {
    ABSL_ASSIGN_OR_RETURN(
        summary, reference_.Compare(runner, score.pairing, Round(*round_), options, run.outputs));
    return absl::OkStatus();
  };
  ABSL_RETURN_IF_ERROR(NoteFailure(
      RunIsolated(*trials_.meter, spill_, compare, summary, run.outputs, score.overflows),
      run.failure));
  if (run.failure) run.outputs.clear();
  return summary;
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
    if (status.ok()) status = RunIsolated(*trials_.meter, spill_, run, tallies, random);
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
  return UnlessRefused(RunIsolated(*trials_.meter, spill_, run, score.facts));
}

}  // namespace onnxmill
