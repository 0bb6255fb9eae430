#include "engine/verify/referee.h"

#include <algorithm>
#include <utility>

#include "base/text.h"
#include "engine/onnx/newer_opsets.h"
#include "engine/operators/traits.h"
#include "engine/runtime/isolation.h"
#include "engine/verify/rounding.h"
#include "engine/verify/score_limits.h"

namespace onnxmill {
namespace {

constexpr uint64_t kRoundScratchBytes = 2 * kGiB;
constexpr uint64_t kMostInARound = 256;

bool IsIntegerKernel(const std::string& op_type) {
  const Traits* traits = FindTraits(op_type);
  return traits != nullptr && (traits->flags & kIsIntegerLayer) != 0;
}

}  // namespace

absl::Status Referee::NoteFailure(const absl::Status& status, std::optional<std::string>& failure) {
  if (!HasReason(status, Reason::kCannotConvert)) return status;
  failure = status.message();
  return absl::OkStatus();
}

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
      emulated.emplace(std::move(probed->model), trials_, spill_, Side::kConverted);
      score.halves = std::move(probed->values);
      score.overflows.resize(score.halves.size());
    }
  }
  score.is_beyond_the_runtime =
      (model.opset() > 0 && !RuntimeKnowsOpset(OpsetToRunAt(model))) ||
      std::ranges::count(score.halves, DataType::kBfloat16, &ProbedValue::type) > 0;
  return Candidate{Runner(std::move(model), trials_, spill_, Side::kConverted), std::move(emulated),
                   std::move(criteria), std::move(score)};
}

absl::Status Referee::UseSamples(Samples samples, std::span<const Candidate> candidates) {
  samples_ = std::move(samples);
  const Selection all = samples_->All();
  ABSL_ASSIGN_OR_RETURN(RunNeeds most, original_.Needs(all));
  round_size_ =
      std::clamp<uint64_t>(kRoundScratchBytes / (most.scratch_of_a_sample + 1), 1, kMostInARound);
  // A refusal names a size that does for every run.
  const Reference none;
  for (const Candidate& it : candidates) {
    const Selection own = none.InputsFor(it.blank.pairing, all);
    for (const Runner* runner : {&it.runner, it.emulated ? &*it.emulated : nullptr}) {
      ABSL_ASSIGN_OR_RETURN(const RunNeeds needs,
                            runner != nullptr ? runner->Needs(own) : RunNeeds());
      most.Include(needs);
    }
  }
  ABSL_RETURN_IF_ERROR(most.CheckFits(trials_.budget));
  round_.reset();
  saved_rounds_.clear();
  ABSL_RETURN_IF_ERROR(EnterRound(0));

  facts_.set_samples(samples_->size());
  facts_.set_is_on_own_text(samples_->are_own_text());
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
  const auto run = [&](const Gathered* gathered) {
    return reference_.Fill(original_, Round(begin), spill_,
                           {.blames_samples = blames_samples_, .gathered = gathered});
  };
  bool is_loaded = false;
  if (const auto saved = saved_rounds_.find(begin); saved != saved_rounds_.end()) {
    RunMeter as_it_was;
    ABSL_ASSIGN_OR_RETURN(is_loaded,
                          Checkpoint::LoadAgain(saved->second, spill_, as_it_was, reference_));
  }
  if (!is_loaded) {
    ABSL_RETURN_IF_ERROR(RunResumable(trials_, spill_, run, reference_));
    if (trials_.checkpoint != nullptr) saved_rounds_[begin] = trials_.checkpoint->last_run();
  }
  round_ = begin;
  return absl::OkStatus();
}

absl::Status Referee::TryOptimizer() {
  const auto run = [&] {
    return original_.Run(samples_->Range(0, 1), {.optimize = true}).status();
  };
  std::optional<std::string> failure;
  ABSL_RETURN_IF_ERROR(NoteFailure(RunIsolated(trials_, spill_, run), failure));
  optimizer_takes_original_ = !failure;
  if (failure) {
    facts_.add_warnings(
        "the result was run only without ONNX Runtime's optimizer, which fails on the original: " +
        Shorten(*failure, 300));
  }
  return absl::OkStatus();
}

absl::StatusOr<std::vector<Score>> Referee::Run(std::span<const Candidate> candidates,
                                                RunKinds kinds) {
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
  // Optimizing the original takes much memory, so it is tried only to see who is to blame.
  const auto has_failed = [](const Score& it) { return it.optimized.failure.has_value(); };
  if (!optimizer_takes_original_ && std::ranges::any_of(scores, has_failed)) {
    ABSL_RETURN_IF_ERROR(TryOptimizer());
    if (!*optimizer_takes_original_) return Run(candidates, kinds);
  }
  for (size_t i = 0; i < scores.size(); ++i) {
    scores[i].original_failure = failure;
    if (kinds.timed && !failure) ABSL_RETURN_IF_ERROR(Time(candidates[i], scores[i]));
    ABSL_RETURN_IF_ERROR(SettleWhichAreScores(candidates[i].criteria, scores[i]));
  }
  return scores;
}

absl::StatusOr<Score> Referee::Run(Model candidate, const Criteria& criteria, RunKinds kinds) {
  Model original = original_.model().Clone();
  ABSL_ASSIGN_OR_RETURN(Pairing pairing, Pair(original, candidate, trials_));
  for (PairedOutput& output : pairing.outputs) output.is_only_carried = false;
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
  const RunOptions options = {.optimize = true,
                              .exact_sums = exact_sums,
                              .lists_kernels = is_measured && score.facts.quantized_layers() > 0};
  ABSL_ASSIGN_OR_RETURN(const RunSummary run,
                        Compare(candidate.runner, options, criteria, score, score.optimized));
  if (score.optimized.failure) return absl::OkStatus();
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
  const auto compare = [&](const Gathered* gathered) -> absl::Status {
    RunOptions own = options;
    own.gathered = gathered;
    ABSL_ASSIGN_OR_RETURN(
        summary, reference_.Compare(runner, score.pairing, Round(*round_), own, run.outputs));
    return absl::OkStatus();
  };
  ABSL_RETURN_IF_ERROR(NoteFailure(
      RunResumable(trials_, spill_, compare, summary, run.outputs, score.overflows), run.failure));
  if (run.failure) run.outputs.clear();
  return summary;
}

}  // namespace onnxmill
