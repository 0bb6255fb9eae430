#include "passes/quantization/guided_weights.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <string>
#include <tuple>
#include <utility>

#include "engine/operators/signatures.h"
#include "engine/rewrite/probes.h"
#include "engine/runtime/isolation.h"
#include "engine/tensor/channel_statistics.h"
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

bool IsLookedUp(const SharedWeight& weight) {
  return std::ranges::any_of(weight.holders, [](const PlannedWeight& it) {
    return std::ranges::any_of(it.layers, &Layer::is_table);
  });
}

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
  Guide(std::span<const SharedWeight> weights, bool feeds_errors_back, PassContext& context)
      : weights_(weights),
        feeds_errors_back_(feeds_errors_back),
        context_(context),
        matrices_(weights.size()) {}

  absl::StatusOr<Matrices> Run(const Model& model, const Samples& samples) && {
    Group();
    const TrialSettings& trials = context_.UseTrials();
    ABSL_ASSIGN_OR_RETURN(ProbedModel probed, WithProbes(model, values_, context_.spill()));
    const Runner runner(std::move(probed.model), trials, context_.spill());
    // Rounding all the weights takes about as long as running the samples.
    trials.meter->Expect(2 * samples.size());
    double bytes = 0;
    for (const SharedWeight& it : weights_) bytes += static_cast<double>(it.job().matrix->size());
    units_a_byte_ = static_cast<double>(samples.size()) / std::max(bytes, 1.0);
    const auto run = [&]() -> absl::Status {
      const RunOptions options = {.observer = std::bind_front(&Guide::See, this),
                                  .observer_bytes = std::bind_front(&Guide::BytesFor, this),
                                  .after_piece = std::bind_front(&Guide::FinishPiece, this)};
      ABSL_RETURN_IF_ERROR(runner.Run(samples.All(), options).status());
      for (Readers& group : groups_) ABSL_RETURN_IF_ERROR(Finish(group));
      return absl::OkStatus();
    };
    ABSL_RETURN_IF_ERROR(
        OnSamples(RunIsolated(*trials.meter, context_.spill(), run, matrices_, counters_)));
    for (const auto& [counter, count] : counters_) context_.Note(counter, count);
    return std::move(matrices_);
  }

 private:
  // Weights that read the same values, and so share their statistics.
  struct Readers {
    size_t channels;
    std::vector<size_t> weights;
    size_t unseen_inputs = 0;
    ChannelStatistics statistics;
    std::optional<Hessian> hessian;
  };

  void Group() {
    absl::flat_hash_map<std::tuple<std::vector<const Value*>, size_t, bool>, size_t> known;
    absl::flat_hash_map<const Value*, size_t> ids;
    for (size_t i = 0; i < weights_.size(); ++i) {
      const std::vector<const Value*> inputs = InputsOfWeight(weights_[i]);
      const size_t channels = weights_[i].job().line_length();
      const auto [entry, is_new] =
          known.try_emplace({inputs, channels, IsLookedUp(weights_[i])}, groups_.size());
      if (is_new) groups_.push_back({.channels = channels, .unseen_inputs = inputs.size()});
      groups_[entry->second].weights.push_back(i);
      for (size_t k = 0; is_new && k < inputs.size(); ++k) {
        const size_t id = ids.try_emplace(inputs[k], values_.size()).first->second;
        if (id == values_.size()) {
          values_.push_back(inputs[k]);
          groups_by_id_.emplace_back();
        }
        groups_by_id_[id].push_back(entry->second);
      }
    }
  }

  void See(const Observed& seen) {
    for (const size_t index : groups_by_id_[seen.id]) {
      Readers& group = groups_[index];
      if (seen.dims.empty() || std::cmp_not_equal(seen.dims.back(), group.channels)) continue;
      group.statistics.Add(seen.values, group.channels, 1);
      if (!feeds_errors_back_) continue;
      (group.hessian ? *group.hessian : group.hessian.emplace(group.channels)).Add(seen.values);
    }
  }

  // A Hessian, and then its factor.
  uint64_t BytesFor(const Node& node) const {
    if (!feeds_errors_back_ || node.domain() != kProbeDomain) return 0;
    uint64_t bytes = 0;
    for (const size_t index : groups_by_id_[node.Int("id", 0)]) {
      bytes += 2 * sizeof(float) * groups_[index].channels * groups_[index].channels;
    }
    return bytes;
  }

  absl::Status FinishPiece(std::span<const Node* const> piece) {
    std::vector<const Node*> nodes(piece.begin(), piece.end());
    for (const Node* node : piece) {
      for (Graph* subgraph : node->subgraphs()) {
        std::ranges::copy(subgraph->NodesInOrder(), std::back_inserter(nodes));
      }
    }
    for (const Node* node : nodes) {
      if (node->domain() != kProbeDomain) continue;
      for (const size_t index : std::exchange(groups_by_id_[node->Int("id", 0)], {})) {
        if (--groups_[index].unseen_inputs == 0) ABSL_RETURN_IF_ERROR(Finish(groups_[index]));
      }
    }
    return absl::OkStatus();
  }

  // With a mean of 1, before `least` is added. Empty if the samples say nothing.
  Floats ImportanceOf(const ChannelStatistics& statistics, float least) {
    double mean = 0;
    for (size_t i = 0; i < statistics.size(); ++i) {
      mean += statistics.mean_square(i) / static_cast<double>(statistics.size());
    }
    Floats importance(std::isnormal(mean) ? statistics.size() : 0);
    for (size_t i = 0; i < importance.size(); ++i) {
      importance[i] = static_cast<float>(statistics.mean_square(i) / mean) + least;
      if (statistics.mean_square(i) == 0) ++counters_["dead_channels"];
    }
    return importance;
  }

  absl::Status Finish(Readers& group) {
    if (group.weights.empty()) return absl::OkStatus();
    const auto count = std::ssize(group.weights);
    const float least =
        IsLookedUp(weights_[group.weights.front()]) ? kImportanceToALookup : kLeastImportance;
    Floats importance = ImportanceOf(group.statistics, least);
    std::optional<ErrorFeedback> feedback;
    if (importance.empty()) {
      counters_["searched_without_samples"] += count;
      importance.assign(group.channels, 1);
    } else if (group.hessian) {
      feedback = ErrorFeedback::Of(*group.hessian, least + kDamping);
      if (!feedback) counters_["singular_hessians"] += count;
    }
    group.hessian.reset();
    for (const size_t i : std::exchange(group.weights, {})) {
      const SharedWeight& weight = weights_[i];
      context_.UseTrials().meter->EnterWeight(
          weight.holders.front().value->name(),
          units_a_byte_ * static_cast<double>(weight.job().matrix->size()));
      ABSL_ASSIGN_OR_RETURN(
          matrices_[i], QuantizeGuided(weight.job(), {importance, feedback ? &*feedback : nullptr},
                                       context_.spill(), context_.execution().threads));
    }
    return absl::OkStatus();
  }

  std::span<const SharedWeight> weights_;
  bool feeds_errors_back_;
  PassContext& context_;
  Matrices matrices_;
  std::map<std::string, int64_t> counters_;
  std::vector<Readers> groups_;
  std::vector<const Value*> values_;
  std::vector<std::vector<size_t>> groups_by_id_;  // Those that still wait for each value.
  double units_a_byte_ = 0;
};

}  // namespace

absl::StatusOr<Matrices> RoundOnSamples(const Model& model, std::span<const SharedWeight> weights,
                                        const Samples& samples, bool feeds_errors_back,
                                        PassContext& context) {
  return Guide(weights, feeds_errors_back, context).Run(model, samples);
}

}  // namespace onnxmill
