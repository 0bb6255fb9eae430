#include "passes/quantization/guided_weights.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>
#include <string>
#include <tuple>
#include <utility>

#include "engine/operators/signatures.h"
#include "engine/rewrite/probes.h"
#include "engine/runtime/checkpoint.h"
#include "engine/runtime/isolation.h"
#include "engine/tensor/channel_factors.h"
#include "engine/tensor/guided_quantizer.h"
#include "passes/precision/precision.h"

namespace onnxmill {
namespace {

// Shares of the mean importance that every channel gets. A channel that the samples left quiet may
// not be so on other inputs, and a table's rows are also read as they are, with all channels alike.
constexpr float kLeastImportance = 0.01F;
constexpr float kImportanceToALookup = 0.25F;
// With the usual 1%, GPTQ fits the topic of its samples, and loses most of its gain on other text.
constexpr float kDamping = 0.3F;

// The values whose last axis runs along the weight's lines. None if it has a reader of another
// kind.
std::vector<const Value*> InputsOfWeight(const SharedWeight& weight) {
  std::vector<const Value*> inputs;
  for (const PlannedWeight& holder : weight.holders) {
    for (const Layer& layer : holder.layers) {
      if (layer.is_table()) continue;
      if (layer.use != WeightUse::kMatrix || layer.operand != 1 || holder.tensor.rank() != 2 ||
          layer.reads_rows != holder.job.groups_along_rows || layer.node->Int("transA", 0) != 0) {
        return {};
      }
      if (std::ranges::count(inputs, layer.node->inputs().front()) == 0) {
        inputs.push_back(layer.node->inputs().front());
      }
    }
  }
  return inputs;
}

using Matrices = std::vector<std::optional<QuantizedMatrix>>;

class Guide {
 public:
  Guide(std::span<const SharedWeight> weights, PassContext& context)
      : weights_(weights),
        feeds_errors_back_(!weights.empty() && weights.front().method() == Form::Method::kGptq),
        context_(context),
        trials_(context.UseTrials()),
        matrices_(weights.size()) {
    Group();
  }

  absl::StatusOr<RunNeeds> Needs(const Model& model, const Samples& samples) {
    ABSL_ASSIGN_OR_RETURN(ProbedModel probed, WithProbes(model, values_, context_.spill()));
    return Runner(std::move(probed.model), trials_, context_.spill())
        .Needs(samples.All(), Options());
  }

  absl::StatusOr<Matrices> Run(const Model& model, const SplitSamples& split) && {
    const Samples samples =
        split.own_text ? split.calibration.With(*split.own_text) : split.calibration;
    emphasis_.assign(split.calibration.size(), 1);
    emphasis_.resize(samples.size(), split.weight_of_own_text);
    ABSL_ASSIGN_OR_RETURN(ProbedModel probed, WithProbes(model, values_, context_.spill()));
    const Runner runner(std::move(probed.model), trials_, context_.spill());
    // Rounding all the weights takes about as long as running the samples.
    trials_.meter->Expect(2 * samples.size());
    double bytes = 0;
    for (const SharedWeight& it : weights_) bytes += static_cast<double>(it.job().matrix->size());
    units_a_byte_ = static_cast<double>(samples.size()) / std::max(bytes, 1.0);
    factors_.resize(groups_.size());
    const auto run = [&]() -> absl::Status {
      for (size_t i = 0; i < groups_.size(); ++i) ABSL_RETURN_IF_ERROR(Resume(i));
      if (!values_.empty()) ABSL_RETURN_IF_ERROR(runner.Run(samples.All(), Options()).status());
      for (size_t i = 0; i < groups_.size(); ++i) ABSL_RETURN_IF_ERROR(Finish(i));
      return absl::OkStatus();
    };
    ABSL_RETURN_IF_ERROR(
        OnSamples(RunIsolated(trials_, context_.spill(), run, matrices_, factors_, counters_)));
    for (const auto& [counter, count] : counters_) context_.Note(counter, count);
    for (size_t i = 0; i < groups_.size(); ++i) HandOutFactors(groups_[i], std::move(factors_[i]));
    return std::move(matrices_);
  }

 private:
  using Counters = std::map<std::string, int64_t>;

  // What a group's weights have become.
  struct Rounded {
    Matrices matrices;
    Floats factors;
    Counters counters;

    void serialize(auto& archive) { archive(matrices, factors, counters); }
  };

  struct Sums {
    std::vector<double> squares;  // Of each channel.
    std::optional<Hessian> hessian;
  };

  // Weights that read the same values, and so share their statistics. Each value has sums of its
  // own until all samples are through, so that their order does not depend on where the model is
  // cut.
  struct Readers {
    size_t channels;
    std::vector<size_t> weights;
    size_t unseen_inputs = 0;
    std::map<size_t, Sums> by_input;
    Sums total;
    bool is_finished = false;
  };

  void Group() {
    absl::flat_hash_map<std::tuple<std::vector<const Value*>, size_t, bool>, size_t> known;
    absl::flat_hash_map<const Value*, size_t> ids;
    for (size_t i = 0; i < weights_.size(); ++i) {
      const std::vector<const Value*> inputs = InputsOfWeight(weights_[i]);
      const size_t channels = weights_[i].job().line_length();
      const auto [entry, is_new] =
          known.try_emplace({inputs, channels, weights_[i].is_looked_up()}, groups_.size());
      if (is_new) groups_.push_back({.channels = channels, .unseen_inputs = inputs.size()});
      groups_[entry->second].weights.push_back(i);
      for (size_t k = 0; is_new && k < inputs.size(); ++k) {
        const size_t id = ids.try_emplace(inputs[k], values_.size()).first->second;
        if (id == values_.size()) {
          values_.push_back(inputs[k]);
          groups_by_id_.emplace_back();
          is_seen_.push_back(false);
        }
        groups_by_id_[id].push_back(entry->second);
      }
    }
  }

  RunOptions Options() {
    return {.observer = std::bind_front(&Guide::See, this),
            .observer_bytes = std::bind_front(&Guide::BytesFor, this),
            .after_piece = std::bind_front(&Guide::FinishPiece, this),
            .is_settled = std::bind_front(&Guide::IsSettled, this)};
  }

  bool IsSettled(size_t id) const {
    return std::ranges::all_of(groups_by_id_[id],
                               [&](size_t it) { return groups_[it].is_finished; });
  }

  void See(const Observed& seen) {
    const float emphasis = emphasis_[seen.place];
    for (const size_t index : groups_by_id_[seen.id]) {
      const size_t channels = groups_[index].channels;
      if (groups_[index].is_finished || is_seen_[seen.id]) continue;
      if (seen.dims.empty() || std::cmp_not_equal(seen.dims.back(), channels)) continue;
      auto& [squares, hessian] = groups_[index].by_input[seen.id];
      squares.resize(channels);
      for (size_t at = 0; at < seen.values.size(); at += channels) {
        for (size_t i = 0; i < channels; ++i) {
          squares[i] += double{emphasis} * seen.values[at + i] * seen.values[at + i];
        }
      }
      if (!feeds_errors_back_) continue;
      status_.Update((hessian ? *hessian : hessian.emplace(channels)).TakeBack());
      hessian->Add(seen.values, emphasis, trials_.threads);
    }
  }

  std::vector<Hessian*> HessiansInMemory(bool of_finished_groups_too) {
    std::vector<Hessian*> all;
    const auto add = [&](Sums& it) {
      if (it.hessian && it.hessian->is_in_memory()) all.push_back(&*it.hessian);
    };
    for (Readers& group : groups_) {
      if (group.unseen_inputs > 0 || of_finished_groups_too) add(group.total);
      for (auto& [id, sums] : group.by_input) add(sums);
    }
    return all;
  }

  absl::Status AddToTheTotal(Readers& group, size_t id) const {
    const auto entry = group.by_input.extract(id);
    if (!entry) return absl::OkStatus();
    Sums& own = entry.mapped();
    std::ranges::transform(group.total.squares, own.squares, own.squares.begin(), std::plus());
    if (own.hessian) {
      ABSL_RETURN_IF_ERROR(own.hessian->TakeBack());
      own.hessian->Flush(trials_.threads);
      if (group.total.hessian) ABSL_RETURN_IF_ERROR(own.hessian->Add(*group.total.hessian));
    }
    group.total = std::move(own);
    return absl::OkStatus();
  }

  uint64_t BytesFor(const Node& node) const {
    if (!feeds_errors_back_ || node.domain() != kProbeDomain) return 0;
    uint64_t bytes = 0;
    for (const size_t index : groups_by_id_[node.Int("id", 0)]) {
      bytes += Hessian::BytesFor(groups_[index].channels);
    }
    return bytes;
  }

  // The next piece has no room for a Hessian that is not finished.
  absl::Status FinishPiece(std::span<const size_t> probes) {
    ABSL_RETURN_IF_ERROR(status_);
    std::vector<size_t> finished;
    for (const size_t id : probes) {
      if (is_seen_[id]) continue;
      is_seen_[id] = true;
      for (const size_t index : groups_by_id_[id]) {
        ABSL_RETURN_IF_ERROR(AddToTheTotal(groups_[index], id));
        if (--groups_[index].unseen_inputs == 0) finished.push_back(index);
      }
    }
    for (Hessian* it : HessiansInMemory(/*of_finished_groups_too=*/false)) {
      ABSL_RETURN_IF_ERROR(it->SetAside(context_.spill()));
    }
    for (const size_t index : finished) ABSL_RETURN_IF_ERROR(Finish(index));
    return absl::OkStatus();
  }

  // With a mean of 1, before `least` is added. Empty if the samples say nothing.
  static Floats ImportanceOf(std::span<const double> squares, float least, Counters& counters) {
    const double mean =
        std::reduce(squares.begin(), squares.end()) / static_cast<double>(squares.size());
    Floats importance(std::isnormal(mean) ? squares.size() : 0);
    for (size_t i = 0; i < importance.size(); ++i) {
      importance[i] = static_cast<float>(squares[i] / mean) + least;
      if (squares[i] == 0) ++counters["dead_channels"];
    }
    return importance;
  }

  // As many as have room beside the job's factor and the Hessians that wait.
  int ThreadsFor(const QuantizeJob& job) {
    uint64_t held = feeds_errors_back_ ? Hessian::BytesFor(job.line_length()) : 0;
    for (const Hessian* it : HessiansInMemory(/*of_finished_groups_too=*/true)) {
      held += Hessian::BytesFor(it->channels());
    }
    const uint64_t room = trials_.budget.bytes - std::min(trials_.budget.bytes, held);
    return static_cast<int>(std::min<uint64_t>(trials_.threads, 1 + (room / BytesOfAThread(job))));
  }

  absl::StatusOr<Floats> FactorsFor(const Readers& group, const Floats& importance) const {
    std::vector<QuantizeJob> jobs;
    for (const size_t i : group.weights) {
      if (weights_[i].scales_channels()) jobs.push_back(weights_[i].job());
    }
    return jobs.empty() ? Floats() : ChannelFactorsFor(jobs, importance);
  }

  void Keep(size_t index, Rounded rounded) {
    Readers& group = groups_[index];
    group.is_finished = true;
    for (size_t at = 0; const size_t i : group.weights) {
      matrices_[i] = std::move(rounded.matrices[at++]);
    }
    factors_[index] = std::move(rounded.factors);
    for (const auto& [counter, count] : rounded.counters) counters_[counter] += count;
  }

  absl::Status Resume(size_t index) {
    if (trials_.checkpoint == nullptr) return absl::OkStatus();
    Rounded rounded;
    ABSL_ASSIGN_OR_RETURN(
        const bool is_saved,
        trials_.checkpoint->LoadPart(absl::StrCat("weights", index), context_.spill(), rounded));
    if (is_saved) Keep(index, std::move(rounded));
    return absl::OkStatus();
  }

  absl::Status Finish(size_t index) {
    if (groups_[index].is_finished) return absl::OkStatus();
    ABSL_ASSIGN_OR_RETURN(Rounded rounded, Round(groups_[index]));
    if (trials_.checkpoint != nullptr) {
      ABSL_RETURN_IF_ERROR(trials_.checkpoint->SavePart(absl::StrCat("weights", index), rounded));
    }
    Keep(index, std::move(rounded));
    return absl::OkStatus();
  }

  absl::StatusOr<Rounded> Round(Readers& group) {
    Rounded rounded;
    const auto count = std::ssize(group.weights);
    const float least =
        weights_[group.weights.front()].is_looked_up() ? kImportanceToALookup : kLeastImportance;
    Floats importance = ImportanceOf(group.total.squares, least, rounded.counters);
    std::optional<ErrorFeedback> feedback;
    if (importance.empty()) {
      rounded.counters["searched_without_samples"] += count;
      importance.assign(group.channels, 1);
    } else {
      ABSL_ASSIGN_OR_RETURN(rounded.factors, FactorsFor(group, importance));
    }
    if (std::optional<Hessian> hessian = std::exchange(group.total, {}).hessian) {
      ABSL_RETURN_IF_ERROR(hessian->TakeBack());
      feedback = ErrorFeedback::Of(*std::move(hessian), least + kDamping, trials_.threads);
      if (!feedback) rounded.counters["singular_hessians"] += count;
    }
    for (const size_t i : group.weights) {
      const SharedWeight& weight = weights_[i];
      trials_.meter->EnterWeight(weight.holders.front().value->name(),
                                 units_a_byte_ * static_cast<double>(weight.job().matrix->size()));
      Guidance guidance = {importance, feedback ? &*feedback : nullptr};
      if (weight.scales_channels()) guidance.factors = rounded.factors;
      ABSL_ASSIGN_OR_RETURN(
          rounded.matrices.emplace_back(),
          QuantizeGuided(weight.job(), guidance, context_.spill(), ThreadsFor(weight.job())));
    }
    return rounded;
  }

  // The layers undo the factors of their weights. They all get one payload, and so share one Mul.
  void HandOutFactors(const Readers& group, Floats factors) {
    if (factors.empty()) return;
    for (float& it : factors) it = 1 / it;
    const PayloadPtr inverses = Tensor::FloatList(factors).payload();
    for (const size_t i : group.weights) {
      if (matrices_[i] && weights_[i].scales_channels()) matrices_[i]->input_factors = inverses;
    }
  }

  std::span<const SharedWeight> weights_;
  bool feeds_errors_back_;
  PassContext& context_;
  const TrialSettings& trials_;
  std::vector<float> emphasis_;  // How much each sample counts.
  absl::Status status_;          // Of what was done inside a run.
  Matrices matrices_;
  std::vector<Floats> factors_;  // Of each group that scales its channels.
  Counters counters_;
  std::vector<Readers> groups_;
  std::vector<const Value*> values_;
  std::vector<std::vector<size_t>> groups_by_id_;  // Those that read each value.
  std::vector<bool> is_seen_;                      // Whether all samples are past it.
  double units_a_byte_ = 0;
};

}  // namespace

absl::StatusOr<Matrices> RoundOnSamples(const Model& model, std::span<const SharedWeight> weights,
                                        const SplitSamples& samples, PassContext& context) {
  return Guide(weights, context).Run(model, samples);
}

absl::StatusOr<RunNeeds> NeedsOfRounding(const Model& model, std::span<const SharedWeight> weights,
                                         const Samples& samples, PassContext& context) {
  return Guide(weights, context).Needs(model, samples);
}

}  // namespace onnxmill
