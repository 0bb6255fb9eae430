#include "engine/verify/verifier.h"

#include <algorithm>
#include <memory>
#include <random>
#include <set>
#include <utility>

#include "base/text.h"
#include "engine/onnx/call_onnx_api.h"
#include "engine/operators/traits.h"
#include "engine/verify/evidence.h"
#include "engine/verify/layers.h"
#include "engine/verify/output_roles.h"
#include "engine/verify/rounding.h"

namespace onnxmill {
namespace {

// For the runs that only have to show what kind of model it is.
constexpr size_t kFewSamples = 4;

bool IsIntegerKernel(const std::string& op_type) {
  const Traits* traits = FindTraits(op_type);
  return traits != nullptr && (traits->flags & kIsIntegerLayer) != 0;
}

// Decides which runs to make for one candidate, and makes them. It lives in a process that ONNX
// Runtime may crash, so before each run it records the result that then holds.
class Verifier {
 public:
  Verifier(const Candidate& candidate, const TrialSettings& trials, Spill& spill, bool optimize,
           Record record)
      : model_(*candidate.model),
        options_(candidate.options),
        trials_(trials),
        spill_(spill),
        optimize_(optimize),
        record_(std::move(record)) {
    evidence_.circumstances = {
        .criteria = {options_.request.tolerance(), options_.rounding, trials.samples.empty()},
        .origin = options_.origin};
  }

  // Verifies its own candidate, and those of `others` that can follow it through the original's
  // runs.
  absl::Status Lead(Model original, std::span<Verifier> others) {
    std::vector<Verifier*> followers;
    ABSL_RETURN_IF_ERROR(
        Attempt({v1::VERDICT_NOT_VERIFIED, "the original cannot be run"}, [&]() -> absl::Status {
          for (Verifier& other : others) {
            Model copy = original.Clone();
            if (other.PairWith(copy).ok()) followers.push_back(&other);
          }
          ABSL_RETURN_IF_ERROR(PairWith(original));
          std::erase_if(followers, [&](const Verifier* it) {
            return it->demands_ != demands_ || it->options_.changes != options_.changes;
          });
          original_ = std::make_shared<Runner>(std::move(original), trials_, spill_);
          ABSL_RETURN_IF_ERROR(LoadConverted());
          return RunOriginal(followers.size());
        }).status());
    if (evidence_.circumstances.obstacle) return record_(Weigh(evidence_), /*is_final=*/true);
    ABSL_RETURN_IF_ERROR(TimeOriginal());
    // One that fails here gets a turn of its own, and its error with that.
    std::erase_if(followers, [&](Verifier* it) { return !it->Follow(*this).ok(); });
    ABSL_ASSIGN_OR_RETURN(
        const bool is_complete,
        ForEachRound([&](const Reference& reference, const Selection& round) -> absl::Status {
          ABSL_RETURN_IF_ERROR(RunConverted(reference, round));
          for (Verifier* it : followers) ABSL_RETURN_IF_ERROR(it->RunConverted(reference, round));
          return absl::OkStatus();
        }));
    ABSL_RETURN_IF_ERROR(Conclude());
    if (!is_complete) return absl::OkStatus();
    for (Verifier* follower : followers) ABSL_RETURN_IF_ERROR(follower->Conclude());
    return absl::OkStatus();
  }

 private:
  absl::Status Follow(const Verifier& leader) {
    original_ = leader.original_;
    optimize_ = leader.optimize_;
    evidence_.samples = leader.evidence_.samples;
    evidence_.facts = leader.evidence_.facts;
    evidence_.facts.clear_samples_in_a_batch();
    ABSL_RETURN_IF_ERROR(LoadConverted());
    ABSL_RETURN_IF_ERROR(PlanFor(samples()));
    return RepeatIfRandom(leader.first_);
  }

  absl::Status Conclude() {
    ABSL_RETURN_IF_ERROR(
        SettleWhichAreScores(evidence_.pairing, evidence_.circumstances.criteria,
                             {&evidence_.plain, &evidence_.emulated, &evidence_.optimized}));
    if (options_.rounding == Rounding::kNone && Differs()) {
      ABSL_RETURN_IF_ERROR(IfPossible(&Verifier::MeasureWobble));
    }
    if (options_.request.explain() || Differs()) {
      ABSL_RETURN_IF_ERROR(IfPossible(&Verifier::FindLayers));
    }
    return record_(Weigh(evidence_), /*is_final=*/true);
  }

  const Samples& samples() const { return *evidence_.samples; }
  bool Differs() const { return Weigh(evidence_).verdict() == v1::VERDICT_DIFFERS; }

  // Whether the run could be made. If not, `obstacle` applies, with the cause added to its reason.
  absl::StatusOr<bool> Attempt(const Obstacle& obstacle, absl::FunctionRef<absl::Status()> run) {
    std::optional<Obstacle>& standing = evidence_.circumstances.obstacle;
    const std::optional<Obstacle> before = standing;
    const auto blame = [&](std::string_view cause) {
      if (!before) {
        standing = {obstacle.verdict, absl::StrCat(obstacle.reason, ": ", Shorten(cause, 800))};
      }
    };
    blame("it crashes ONNX Runtime.");
    ABSL_RETURN_IF_ERROR(record_(Weigh(evidence_), /*is_final=*/false));
    standing = before;
    absl::Status status = run();
    if (status.ok()) return true;
    if (!HasReason(status, Reason::kCannotConvert)) return status;
    blame(status.message());
    return false;
  }

  // For runs without which the verdict stands as it is.
  absl::Status IfPossible(absl::Status (Verifier::*run)()) {
    ABSL_RETURN_IF_ERROR(record_(Weigh(evidence_), /*is_final=*/false));
    const absl::Status status = (this->*run)();
    const bool is_refusal =
        HasReason(status, Reason::kCannotConvert) || HasReason(status, Reason::kLimitExceeded);
    return is_refusal ? absl::OkStatus() : status;
  }

  absl::Status PairWith(Model& original) {
    const std::vector<std::string> patterns(options_.request.outputs().begin(),
                                            options_.request.outputs().end());
    if (!options_.origin.is_chain && patterns.empty()) NoteLostOutputs(original, model_);
    ABSL_ASSIGN_OR_RETURN(evidence_.pairing,
                          Pair(original, model_, options_.renamed, options_.changes));
    for (const ModelInput& input : evidence_.pairing.original_inputs) {
      demands_.push_back(input.shape ? input.shape->SerializeAsString() : "any shape");
    }
    for (const Value* output : original.graph().outputs()) demands_.push_back(output->name());
    return ChooseDecidingOutputs(patterns, evidence_.pairing);
  }

  absl::Status LoadConverted() {
    ABSL_ASSIGN_OR_RETURN(evidence_.own_rounding, RoundingOf(model_));
    evidence_.facts.set_quantized_layers(CountQuantizedLayers(model_));
    if (evidence_.pairing.rows > 1) evidence_.facts.set_samples_in_a_batch(evidence_.pairing.rows);
    Model copy = model_.Clone();
    converted_.emplace(std::move(copy), trials_, spill_);
    if (evidence_.own_rounding < Rounding::kFloat16) return absl::OkStatus();
    ABSL_ASSIGN_OR_RETURN(ProbedModel probed,
                          WithProbes(model_, {DataType::kFloat16, DataType::kBfloat16}, spill_));
    if (!probed.values.empty()) emulated_.emplace(std::move(probed.model), trials_, spill_);
    evidence_.overflows.resize(probed.values.size());
    evidence_.halves = std::move(probed.values);
    return absl::OkStatus();
  }

  void NoteLostOutputs(const Model& original, const Model& converted) {
    absl::flat_hash_set<std::string_view> names;
    for (const Value* output : converted.graph().outputs()) names.insert(output->name());
    for (const Value* output : original.graph().outputs()) {
      if (!names.contains(output->name())) evidence_.lost_outputs.push_back(output->name());
    }
  }

  // Refuses at once what could not be run later, with a size that does for every run.
  absl::Status PlanFor(const Samples& candidates) {
    const Selection all = candidates.All();
    ABSL_ASSIGN_OR_RETURN(const Feeds feeds, all.read(all.largest));
    ABSL_ASSIGN_OR_RETURN(const Feeds renamed,
                          Reference().InputsFor(evidence_.pairing, all).read(all.largest));
    ABSL_ASSIGN_OR_RETURN(RunNeeds most, original_->Needs(feeds));
    round_ = RoundSize(most);
    for (const std::optional<Runner>* runner : {&converted_, &emulated_}) {
      if (!*runner) continue;
      ABSL_ASSIGN_OR_RETURN(const RunNeeds needs, (*runner)->Needs(renamed));
      if (needs.least_memory > most.least_memory) most = needs;
    }
    return original_->CheckFits(most);
  }

  // On the first round of samples.
  absl::Status RunOriginal(size_t followers) {
    ABSL_ASSIGN_OR_RETURN(
        evidence_.samples,
        RunOnSamples(evidence_.pairing.original_inputs, trials_, spill_,
                     [&](const Samples& candidates) -> absl::Status {
                       ABSL_RETURN_IF_ERROR(PlanFor(candidates));
                       const size_t runs = (emulated_ ? 4 : 3) + (2 * followers);
                       trials_.meter->Expect((candidates.size() * runs) + 1);
                       ABSL_ASSIGN_OR_RETURN(
                           first_, Reference::Of(*original_, candidates.Range(0, round_), spill_));
                       return absl::OkStatus();
                     }));
    v1::Verification& facts = evidence_.facts;
    facts.set_samples(samples().size());
    facts.set_pieces(first_.pieces());
    for (const auto& [name, size] : samples().dims()) {
      (*facts.mutable_dims())[Shorten(Printable(name), 200)] = size;
    }
    for (const std::string& warning : samples().warnings()) facts.add_warnings(warning);
    return RepeatIfRandom(first_);
  }

  absl::Status RepeatIfRandom(const Reference& first) {
    if (std::ranges::none_of(original_->model().AllNodes(),
                             [](const Node& it) { return Has(it, kRandom); })) {
      return absl::OkStatus();
    }
    // Noise that is scaled by zero leaves an output as good as any, so only another run tells. A
    // new session may start from the same seed.
    const Pairing itself = evidence_.pairing.WithItself();
    Tallies repeated(itself.outputs.size());
    const Selection few = samples().Range(0, std::min(round_, 2 * kFewSamples));
    ABSL_RETURN_IF_ERROR(
        first.Compare(*original_, itself, Repeated(few, 2 * few.indices.size()), {}, repeated)
            .status());
    evidence_.repeated = std::move(repeated);
    return absl::OkStatus();
  }

  static Selection Repeated(Selection selection, size_t least) {
    for (size_t i = 0; selection.indices.size() < least; ++i) {
      selection.indices.push_back(size_t{selection.indices[i]});
    }
    return selection;
  }

  absl::Status TimeOriginal() {
    absl::StatusOr<RunSummary> run = Error(Reason::kCannotConvert, "it crashes.");
    if (optimize_) {
      ABSL_RETURN_IF_ERROR(record_(std::nullopt, /*is_final=*/false));
      run = original_->Run(samples().Range(0, 1), {.optimize = true});
    }
    optimize_ = run.ok();
    if (run.ok()) evidence_.facts.set_original_seconds(run->seconds);
    if (!HasReason(run.status(), Reason::kCannotConvert)) return run.status();
    evidence_.facts.add_warnings(absl::StrCat(
        "the result was run only without ONNX Runtime's optimizer, which fails on the original: ",
        Shorten(run.status().message(), 300)));
    return absl::OkStatus();
  }

  // Whether the original could be run on every round.
  absl::StatusOr<bool> ForEachRound(
      absl::FunctionRef<absl::Status(const Reference&, const Selection&)> visit) {
    for (size_t begin = 0; begin < samples().size(); begin += round_) {
      const Selection round = samples().Range(begin, begin + round_);
      Reference reference = std::exchange(first_, {});
      if (reference.pieces() == 0) {
        ABSL_ASSIGN_OR_RETURN(const bool ran,
                              Attempt({v1::VERDICT_NOT_VERIFIED, "the original cannot be run"},
                                      [&]() -> absl::Status {
                                        ABSL_ASSIGN_OR_RETURN(
                                            reference, Reference::Of(*original_, round, spill_));
                                        return absl::OkStatus();
                                      }));
        if (!ran) return false;
      }
      ABSL_RETURN_IF_ERROR(visit(reference, round));
    }
    return true;
  }

  // Whether it could be made. Its tallies are then complete up to this round, and else dropped.
  absl::StatusOr<bool> Compare(const Obstacle& obstacle, const Runner& runner,
                               const RunOptions& options, const Reference& reference,
                               const Selection& round, Tallies& tallies) {
    const bool is_first = round.indices.front() == 0;
    if (!is_first && tallies.empty()) return false;
    Tallies growing = is_first ? TalliesFor(evidence_.pairing, evidence_.circumstances.criteria)
                               : std::exchange(tallies, {});
    return Attempt(obstacle, [&]() -> absl::Status {
      ABSL_ASSIGN_OR_RETURN(const RunSummary run,
                            reference.Compare(runner, evidence_.pairing, round, options, growing));
      // The time of a batch cannot be held against that of one sample.
      if (is_first && options.optimize && !options.exact_sums && evidence_.pairing.rows == 1) {
        evidence_.facts.set_converted_seconds(run.seconds);
      }
      if (options.lists_kernels) {
        evidence_.facts.set_integer_kernels(std::ranges::count_if(run.kernels, IsIntegerKernel));
      }
      tallies = std::move(growing);
      return absl::OkStatus();
    });
  }

  absl::Status RunConverted(const Reference& reference, const Selection& round) {
    // The user may well have asked for what this ONNX Runtime lacks.
    const bool is_excused =
        converted_->model().opset() > kMaxRuntimeOpset ||
        std::ranges::count(evidence_.halves, DataType::kBfloat16, &ProbedValue::type) > 0;
    ABSL_ASSIGN_OR_RETURN(
        const bool runs,
        Compare({is_excused ? v1::VERDICT_NOT_VERIFIED : v1::VERDICT_DIFFERS,
                 is_excused ? "the converted model cannot be run"
                            : "the original runs, and the converted model does not"},
                *converted_, {}, reference, round, evidence_.plain));
    if (emulated_ && (runs || is_excused)) {
      const auto round_value = [&](const Observed& seen) {
        RoundAsADeviceWould(seen.values, evidence_.halves[seen.id].type,
                            evidence_.overflows[seen.id]);
      };
      ABSL_RETURN_IF_ERROR(
          Compare({v1::VERDICT_NOT_VERIFIED, "its 16-bit arithmetic cannot be emulated"},
                  *emulated_, {.observer = round_value}, reference, round, evidence_.emulated)
              .status());
    }
    if (!runs || !optimize_) return absl::OkStatus();
    const bool exact_sums = options_.origin.is_for_an_accelerator;
    return Compare({v1::VERDICT_DIFFERS,
                    "with ONNX Runtime's default optimizations, the original runs, and the "
                    "converted model does not"},
                   *converted_,
                   {.optimize = true,
                    .exact_sums = exact_sums,
                    .lists_kernels = round.indices.front() == 0 && !exact_sums &&
                                     evidence_.facts.quantized_layers() > 0},
                   reference, round, evidence_.optimized)
        .status();
  }

  // How much the original's outputs change when only its rounding does.
  absl::Status MeasureWobble() {
    ABSL_ASSIGN_OR_RETURN(
        ProbedModel probed,
        WithProbes(original_->model(), {DataType::kFloat, DataType::kFloat16, DataType::kBfloat16},
                   spill_));
    const Runner dithered(std::move(probed.model), trials_, spill_);
    std::vector<uint32_t> random(probed.values.size());
    std::ranges::generate(random, std::mt19937(trials_.seed));
    const auto dither = [&](const Observed& seen) {
      const ProbedValue& value = probed.values[seen.id];
      if (value.is_rounded) Dither(seen.values, value.type, random[seen.id]);
    };
    const Pairing itself = evidence_.pairing.WithItself();
    Tallies wobble(itself.outputs.size());
    trials_.meter->Expect(samples().size() + std::max(samples().size(), kFewSamples));
    ABSL_RETURN_IF_ERROR(ForEachRound([&](const Reference& reference, const Selection& round) {
                           return reference
                               .Compare(dithered, itself, Repeated(round, kFewSamples),
                                        {.observer = dither}, wobble)
                               .status();
                         }).status());
    evidence_.wobble = std::move(wobble);
    return absl::OkStatus();
  }

  absl::Status FindLayers() {
    const Tallies& run = evidence_.emulated.empty() ? evidence_.plain : evidence_.emulated;
    std::set<size_t> worst;
    for (size_t i = 0; i < run.size() && worst.size() < kFewSamples; ++i) {
      if (evidence_.pairing.outputs[i].decides) worst.insert(run[i].worst_sample());
    }
    if (worst.empty()) return absl::OkStatus();
    trials_.meter->Expect(2 * worst.size());
    Pairing singly = evidence_.pairing;
    singly.rows = 1;
    ABSL_ASSIGN_OR_RETURN(
        const std::vector<v1::LayerError> layers,
        CompareLayers(original_->model(), converted_->model(), singly, options_.renamed,
                      samples().Select({worst.begin(), worst.end()}), trials_, spill_));
    evidence_.facts.mutable_layers()->Assign(layers.begin(), layers.end());
    return absl::OkStatus();
  }

  const Model& model_;
  const VerifyOptions& options_;
  const TrialSettings& trials_;
  Spill& spill_;
  bool optimize_;
  Record record_;
  // What it needs of the original: the shapes of the inputs, and the names of the outputs.
  std::vector<std::string> demands_;
  std::shared_ptr<const Runner> original_;
  std::optional<Runner> converted_;
  std::optional<Runner> emulated_;
  size_t round_ = 1;
  Reference first_;  // Until the first round has used it.
  Evidence evidence_;
};

}  // namespace

absl::Status VerifyTogether(Model original, std::span<const RecordedCandidate> candidates,
                            const TrialSettings& trials, Spill& spill, bool optimize) {
  std::vector<Verifier> verifiers;
  for (const auto& [candidate, record] : candidates) {
    verifiers.emplace_back(*candidate, trials, spill, optimize, record);
  }
  return verifiers.front().Lead(std::move(original), std::span(verifiers).subspan(1));
}

}  // namespace onnxmill
