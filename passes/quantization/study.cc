#include "passes/quantization/study.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "absl/container/node_hash_map.h"
#include "passes/quantization/placement.h"
#include "passes/quantization/smoothing.h"

namespace onnxmill {
namespace {

int ChannelAxisOf(const Layer& layer) { return layer.use == WeightUse::kFilters ? 1 : -1; }

// The value whose size the layer's noise should be held against: its result, or the sum that a
// residual connection makes of that.
const Value* SignalOf(const Layer& layer) {
  const Value* value =
      layer.use == WeightUse::kFilters ? CodedResultOf(*layer.node) : layer.result();
  const Node* reader = OnlyReaderOf(value);
  if (reader != nullptr && reader->is("Add")) value = reader->output();
  return value != nullptr && value->is_used() ? value : layer.input();
}

absl::StatusOr<Floats> ScalesFor(const ChannelMatrix& weight, int max_code) {
  ABSL_ASSIGN_OR_RETURN(Floats scales, OutputPeaksOf(weight));
  for (float& scale : scales) scale = std::max(scale / static_cast<float>(max_code), 1e-20F);
  return scales;
}

bool AreFinite(const Floats& values) {
  return std::ranges::all_of(values, [](float it) { return std::isfinite(it); });
}

class Student {
 public:
  Student(const Model& model, const std::optional<Selection>& samples,
          const StudySettings& settings, KeptNodes& kept, PassContext& context)
      : model_(model), samples_(samples), settings_(settings), kept_(kept), context_(context) {}

  absl::StatusOr<Study> Run(std::vector<Layer> layers, const ValueSet& coded) && {
    for (Layer& layer : layers) study_.layers.push_back({std::move(layer)});
    if (samples_) ABSL_RETURN_IF_ERROR(Observe(coded));
    if (settings_.smooths) ABSL_RETURN_IF_ERROR(Smooth());
    ABSL_RETURN_IF_ERROR(ParallelFor(context_.execution().threads, study_.layers.size(),
                                     [&](size_t i) { return Round(study_.layers[i]); }));
    Drop([](const Int8Layer& it) {
      return AreFinite(it.scales) && AreFinite(it.recurrence_scales)
                 ? ""
                 : "its weight has a NaN or an infinity";
    });
    return std::move(study_);
  }

 private:
  using Key = std::pair<const Value*, std::optional<int>>;

  static Key InputKey(const Layer& layer) { return {layer.input(), ChannelAxisOf(layer)}; }
  static Key SignalKey(const Layer& layer) { return {SignalOf(layer), ChannelAxisOf(layer)}; }

  void Drop(absl::FunctionRef<std::string_view(const Int8Layer&)> objection) {
    std::erase_if(study_.layers, [&](const Int8Layer& layer) {
      const std::string_view why = objection(layer);
      if (!why.empty()) kept_.emplace(layer.node, why);
      return !why.empty();
    });
  }

  absl::Status Observe(const ValueSet& coded) {
    std::vector<Watch*> order;
    absl::flat_hash_map<const Value*, const Watch*> any;
    const auto add = [&](const Key& key) {
      const auto [entry, is_new] = watches_.try_emplace(key, Watch{key.first, key.second});
      if (is_new) order.push_back(&entry->second);
      any.emplace(key.first, &entry->second);
    };
    for (const Layer& layer : study_.layers) {
      add(InputKey(layer));
      add(SignalKey(layer));
    }
    for (const Node* node : model_.graph().NodesInOrder()) {
      for (const Value* output : node->outputs()) {
        if (coded.contains(output) && !any.contains(output)) add({output, std::nullopt});
      }
    }
    ABSL_RETURN_IF_ERROR(RunAndWatch(model_, *samples_, order, context_));
    for (const auto& [value, watch] : any) {
      if (!settings_.grids || !watch->Objection().empty()) continue;
      study_.grids.emplace(value,
                           ChooseGrid(watch->histogram, *settings_.grids, UsefulRangeOf(*value)));
    }
    Drop([&](const Layer& layer) -> std::string_view {
      const Watch& input = watches_.at(InputKey(layer));
      // A grid that is found at run time needs no sample.
      if (!settings_.grids && input.histogram.is_finite()) return "";
      if (!input.Objection().empty() || !coded.contains(CodedResultOf(*layer.node))) {
        return input.Objection();
      }
      return any.at(CodedResultOf(*layer.node))->Objection();
    });
    return absl::OkStatus();
  }

  // The readers of one input share its factors.
  absl::Status Smooth() {
    absl::flat_hash_map<const Value*, int> shares;
    for (const Layer& layer : study_.layers) ++shares[layer.stored];
    absl::flat_hash_map<Key, size_t> places;
    std::vector<std::vector<Layer*>> groups;
    for (Layer& layer : study_.layers) {
      // A shared weight would be stored again for each reader.
      if (layer.recurrence || shares[layer.stored] > 1 ||
          !watches_.at(InputKey(layer)).Objection().empty()) {
        continue;
      }
      // Integers that come straight from another Conv should stay integers.
      if (layer.use == WeightUse::kFilters && ComesAsIntegers(*layer.input())) continue;
      const auto [place, is_new] = places.try_emplace(InputKey(layer), groups.size());
      if (is_new) groups.emplace_back();
      groups[place->second].push_back(&layer);
    }
    ABSL_RETURN_IF_ERROR(
        ParallelFor(context_.execution().threads, groups.size(), [&](size_t i) -> absl::Status {
          const ChannelStatistics& input = watches_.at(InputKey(*groups[i].front())).channels;
          ABSL_ASSIGN_OR_RETURN(const Floats factors,
                                ChooseFactors(groups[i], input, settings_.max_code));
          for (Layer* layer : groups[i]) layer->weight.factors = factors;
          return absl::OkStatus();
        }));
    if (!settings_.grids) return absl::OkStatus();
    std::vector<Watch*> again;
    for (const std::vector<Layer*>& group : groups) {
      const Layer& layer = *group.front();
      if (layer.weight.factors.empty()) continue;
      again.push_back(&(
          divided_[InputKey(layer)] = {layer.input(), ChannelAxisOf(layer), layer.weight.factors}));
    }
    return again.empty() ? absl::OkStatus() : RunAndWatch(model_, *samples_, again, context_);
  }

  absl::Status Round(Int8Layer& layer) const {
    ABSL_ASSIGN_OR_RETURN(layer.scales, ScalesFor(layer.weight, settings_.max_code));
    if (layer.recurrence) {
      ABSL_ASSIGN_OR_RETURN(layer.recurrence_scales,
                            ScalesFor(*layer.recurrence, settings_.max_code));
    }
    if (!AreFinite(layer.scales)) return absl::OkStatus();
    const Floats& factors = layer.weight.factors;
    if (settings_.grids) {
      layer.input_grid = factors.empty() ? study_.grids.at(layer.input())
                                         : ChooseGrid(divided_.at(InputKey(layer)).histogram,
                                                      *settings_.grids, {-INFINITY, INFINITY});
      // A bias has to fit an int32 beside the sum, on a grid that the input may yet share with
      // others.
      for (size_t i = 0; i < layer.bias.size(); ++i) {
        layer.scales[i] =
            std::max(layer.scales[i], std::abs(layer.bias[i]) / layer.input_grid->scale * 0x1p-24F);
      }
    }
    const ChannelStatistics unseen;
    const ChannelStatistics& input = samples_ ? watches_.at(InputKey(layer)).channels : unseen;
    Floats means(layer.weight.inputs());
    Floats variances(means.size());
    for (size_t i = 0; i < input.size(); ++i) {
      const double factor = factors.empty() ? 1 : factors[i];
      means[i] = static_cast<float>(input.mean(i) / factor);
      variances[i] = static_cast<float>((input.mean_square(i) / (factor * factor)) -
                                        (layer.bias.empty() ? 0 : std::pow(means[i], 2)));
    }
    ABSL_ASSIGN_OR_RETURN(layer.effect,
                          EffectOfRounding(layer.weight, layer.scales, means, variances));
    return input.size() > 0 ? Weigh(layer, input) : absl::OkStatus();
  }

  absl::Status Weigh(Int8Layer& layer, const ChannelStatistics& input) const {
    const Floats& factors = layer.weight.factors;
    ABSL_ASSIGN_OR_RETURN(const InputNorms norms, InputNormsOf(layer.weight));
    const std::vector<double> at_run_time = RoundingNoise(input, factors);
    double noise = layer.effect.noise;
    for (size_t i = 0; i < input.size(); ++i) {
      const double rounding =
          layer.input_grid ? layer.input_grid->noise
                           : at_run_time[i] / (factors.empty() ? 1 : std::pow(factors[i], 2));
      noise += rounding * norms.squares[i];
    }
    noise /= static_cast<double>(layer.weight.outputs());
    const auto output = study_.grids.find(CodedResultOf(*layer.node));
    if (layer.use == WeightUse::kFilters && output != study_.grids.end()) {
      noise += output->second.noise;
    }
    const ChannelStatistics& signal = watches_.at(SignalKey(layer)).channels;
    layer.harm = signal.usual_power() > 0 ? noise / signal.usual_power() : 0;
    layer.work = signal.count() * static_cast<double>(layer.weight.rows * layer.weight.columns);
    return absl::OkStatus();
  }

  const Model& model_;
  const std::optional<Selection>& samples_;
  const StudySettings& settings_;
  KeptNodes& kept_;
  PassContext& context_;
  absl::node_hash_map<Key, Watch> watches_;
  absl::node_hash_map<Key, Watch> divided_;  // Inputs after their factors.
  Study study_;
};

}  // namespace

absl::StatusOr<Study> StudyLayers(const Model& model, std::vector<Layer> layers,
                                  const ValueSet& coded, const std::optional<Selection>& samples,
                                  const StudySettings& settings, KeptNodes& kept,
                                  PassContext& context) {
  return Student(model, samples, settings, kept, context).Run(std::move(layers), coded);
}

}  // namespace onnxmill
