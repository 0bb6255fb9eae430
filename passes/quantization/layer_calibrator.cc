#include "passes/quantization/layer_calibrator.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "engine/tensor/quantizer.h"
#include "passes/quantization/delicate_layers.h"
#include "passes/quantization/placement.h"
#include "passes/quantization/smoothing.h"
#include "passes/quantization/static_forms.h"
#include "passes/quantization/statistics.h"

namespace onnxmill {
namespace {

int ChannelAxisOf(const IntegerLayer& layer) {
  return layer.use == WeightUse::kFilters || layer.use == WeightUse::kTransposedFilters ? 1 : -1;
}

// The value whose size the layer's noise should be held against: its result, or the sum that a
// residual connection makes of that.
const Value* SignalOf(const IntegerLayer& layer) {
  const Value* value =
      layer.use == WeightUse::kFilters ? CodedResultOf(*layer.node) : layer.result();
  const Node* reader = OnlyReaderOf(value);
  if (reader != nullptr && reader->is("Add")) value = reader->output();
  return value != nullptr && value->is_used() ? value : layer.input();
}

absl::StatusOr<Floats> ScalesFor(const ChannelMatrix& weight, int max_code) {
  ABSL_ASSIGN_OR_RETURN(Floats scales, OutputPeaksOf(weight));
  for (float& scale : scales) {
    scale = std::max(scale / static_cast<float>(max_code), LeastScale(DataType::kFloat));
  }
  return scales;
}

bool AreFinite(const Floats& values) {
  return std::ranges::all_of(values, [](float it) { return std::isfinite(it); });
}

// Whether a channel spans only a few steps of the grid that it shares with much larger ones, as a
// score does beside distances in pixels.
bool DrownsAChannel(const Grid& grid, const ChannelStatistics& channels) {
  constexpr float kLeastSteps = 16;
  for (size_t i = 0; i < channels.size(); ++i) {
    const float width = channels.high(i) - channels.low(i);
    if (width > 0 && width < kLeastSteps * grid.scale) return true;
  }
  return false;
}

using WatchKey = std::pair<const Value*, std::optional<int>>;

// By the value and the axis of its channels.
struct Watches {
  std::vector<Watch> all;
  absl::flat_hash_map<WatchKey, size_t> places;

  void Add(const WatchKey& key, const Floats& divisors = {}) {
    if (places.try_emplace(key, all.size()).second) {
      all.push_back({key.first, key.second, divisors});
    }
  }
  const Watch& at(const WatchKey& key) const { return all[places.at(key)]; }
};

// For one form.
class LayerCalibrator {
 public:
  LayerCalibrator(const Model& model, FormToCalibrate& form, const Samples* samples,
                  Watches& watches, PassContext& context)
      : model_(model),
        form_(form.form),
        samples_(samples),
        kept_(form.kept),
        watches_(watches),
        context_(context) {}

  // Says what it wants to see.
  void Begin(std::vector<IntegerLayer> layers) {
    if (is_static()) coded_ = ValuesToRound(model_, form_, layers, kept_);
    result_.layers = std::move(layers);
    const auto add = [&](const WatchKey& key) {
      watches_.Add(key);
      any_.emplace(key.first, key);
    };
    // Only the last layers count: in a residual network, every block's result reaches an output.
    const ValueSet final_values = FindFinalValues(model_);
    for (const IntegerLayer& layer : result_.layers) {
      add(InputKey(layer));
      add(SignalKey(layer));
      const Value* result = CodedResultOf(*layer.node);
      // A dense head reads tokens, among which a transformer has a few of huge values.
      if (layer.use != WeightUse::kFilters || !final_values.contains(result) ||
          SignalOf(layer) != result) {
        continue;
      }
      whole_.insert({layer.input(), result});
      if (coded_.contains(result)) heads_.insert(layer.node);
    }
    for (const Node* node : model_.graph().NodesInOrder()) {
      for (const Value* output : node->outputs()) {
        if (coded_.contains(output) && !any_.contains(output)) add({output, std::nullopt});
      }
    }
  }

  // Once the samples have been watched.
  absl::StatusOr<Calibration> Finish() {
    if (samples_ != nullptr) ChooseGrids();
    if (form_.smooths) ABSL_RETURN_IF_ERROR(Smooth());
    ABSL_RETURN_IF_ERROR(ParallelFor(context_.execution().threads, result_.layers.size(),
                                     [&](size_t i) { return Round(result_.layers[i]); }));
    Drop([](const IntegerLayer& it) {
      return AreFinite(it.scales) && AreFinite(it.recurrence_scales)
                 ? ""
                 : "its weight has a NaN or an infinity";
    });
    return std::move(result_);
  }

 private:
  static WatchKey InputKey(const IntegerLayer& layer) {
    return {layer.input(), ChannelAxisOf(layer)};
  }
  static WatchKey SignalKey(const IntegerLayer& layer) {
    return {SignalOf(layer), ChannelAxisOf(layer)};
  }

  bool is_static() const { return form_.input == Form::Input::kStatic; }
  Grid GridFor(const Watch& watch, Interval useful) const {
    const RangeMethod method = whole_.contains(watch.value) ? RangeMethod::kMinMax : form_.range;
    return ChooseGrid(watch.histogram, {method, form_.format == Form::Format::kTensorRt}, useful);
  }

  void Drop(absl::FunctionRef<std::string_view(const IntegerLayer&)> objection) {
    std::erase_if(result_.layers, [&](const IntegerLayer& layer) {
      const std::string_view why = objection(layer);
      if (!why.empty()) kept_.emplace(layer.node, why);
      return !why.empty();
    });
  }

  void ChooseGrids() {
    for (const auto& [value, key] : any_) {
      if (!is_static() || !watches_.at(key).Objection().empty()) continue;
      result_.grids.emplace(value, GridFor(watches_.at(key), UsefulRangeOf(*value)));
    }
    Drop([&](const IntegerLayer& layer) -> std::string_view {
      const Watch& input = watches_.at(InputKey(layer));
      // A grid that is found at run time needs no sample.
      if (!is_static() && input.histogram.is_finite()) return "";
      if (!input.Objection().empty() || !coded_.contains(CodedResultOf(*layer.node))) {
        return input.Objection();
      }
      const Value* result = CodedResultOf(*layer.node);
      const std::string_view why = watches_.at(any_.at(result)).Objection();
      if (why.empty() && heads_.contains(layer.node) &&
          DrownsAChannel(result_.grids.at(result), watches_.at(SignalKey(layer)).channels)) {
        return "its channels go to an output, and differ too much in size to share a grid";
      }
      return why;
    });
  }

  // The readers of one input share its factors.
  absl::Status Smooth() {
    absl::flat_hash_map<const Value*, int> shares;
    for (const IntegerLayer& layer : result_.layers) ++shares[layer.stored];
    absl::flat_hash_map<WatchKey, size_t> places;
    std::vector<std::vector<IntegerLayer*>> groups;
    for (IntegerLayer& layer : result_.layers) {
      // A shared weight would be stored again for each reader.
      if (layer.recurrence || layer.use == WeightUse::kTransposedFilters ||
          shares[layer.stored] > 1 || !watches_.at(InputKey(layer)).Objection().empty()) {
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
                                ChooseFactors(groups[i], input, form_.max_code));
          for (IntegerLayer* layer : groups[i]) layer->weight.factors = factors;
          return absl::OkStatus();
        }));
    if (!is_static()) return absl::OkStatus();
    for (const IntegerLayer& layer : result_.layers) {
      if (!layer.weight.factors.empty()) divided_.Add(InputKey(layer), layer.weight.factors);
    }
    return divided_.all.empty() ? absl::OkStatus()
                                : RunAndWatch(model_, *samples_, divided_.all, context_);
  }

  absl::Status Round(IntegerLayer& layer) const {
    ABSL_ASSIGN_OR_RETURN(layer.scales, ScalesFor(layer.weight, form_.max_code));
    if (layer.recurrence) {
      ABSL_ASSIGN_OR_RETURN(layer.recurrence_scales, ScalesFor(*layer.recurrence, form_.max_code));
    }
    if (!AreFinite(layer.scales)) return absl::OkStatus();
    const Floats& factors = layer.weight.factors;
    if (is_static()) {
      layer.input_grid = factors.empty()
                             ? result_.grids.at(layer.input())
                             : GridFor(divided_.at(InputKey(layer)), {-INFINITY, INFINITY});
      // A bias has to fit an int32 beside the sum, on a grid that the input may yet share with
      // others.
      for (size_t i = 0; i < layer.bias.size(); ++i) {
        layer.scales[i] =
            std::max(layer.scales[i], std::abs(layer.bias[i]) / layer.input_grid->scale * 0x1p-24F);
      }
    }
    const ChannelStatistics unseen;
    const ChannelStatistics& input =
        samples_ != nullptr ? watches_.at(InputKey(layer)).channels : unseen;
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
    // Each output of a ConvTranspose meets only some of its taps.
    if (layer.use == WeightUse::kTransposedFilters) std::ranges::fill(layer.effect.shifts, 0);
    return input.size() > 0 ? Weigh(layer, input) : absl::OkStatus();
  }

  absl::Status Weigh(IntegerLayer& layer, const ChannelStatistics& input) const {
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
    const auto output = result_.grids.find(CodedResultOf(*layer.node));
    if (layer.use == WeightUse::kFilters && output != result_.grids.end()) {
      noise += output->second.noise;
    }
    const ChannelStatistics& signal = watches_.at(SignalKey(layer)).channels;
    if (const double power = signal.usual_power(); power > 0) {
      layer.noise = noise / power;
      layer.weight_noise = layer.effect.noise / static_cast<double>(layer.weight.outputs()) / power;
    }
    layer.work = signal.count() * static_cast<double>(layer.weight.rows * layer.weight.columns);
    return absl::OkStatus();
  }

  const Model& model_;
  const Form& form_;
  const Samples* samples_;
  KeptNodes& kept_;
  Watches& watches_;
  PassContext& context_;
  ValueSet coded_;  // The values besides the layers' inputs that may get a grid.
  absl::flat_hash_map<const Value*, WatchKey> any_;  // A watch of each value.
  ValueSet whole_;  // Those whose grid leaves out no value: the last Convs' inputs and results.
  absl::flat_hash_set<const Node*> heads_;  // The last layers whose result gets a grid.
  Watches divided_;                         // Inputs after their factors.
  Calibration result_;
};

}  // namespace

absl::StatusOr<Calibration> CalibrateLayers(const Model& model, const Analysis& analysis,
                                            std::span<const Weight> weights,
                                            std::span<FormToCalibrate> forms,
                                            const Samples* samples, PassContext& context) {
  Watches watches;
  std::vector<LayerCalibrator> calibrators;
  for (FormToCalibrate& it : forms) {
    ABSL_ASSIGN_OR_RETURN(
        std::vector<IntegerLayer> layers,
        FindIntegerLayers(model, analysis, weights, it.form, it.kept, context.spill()));
    calibrators.emplace_back(model, it, samples, watches, context).Begin(std::move(layers));
  }
  if (samples != nullptr && !forms.empty()) {
    ABSL_RETURN_IF_ERROR(RunAndWatch(model, *samples, watches.all, context));
  }
  Calibration all;
  for (LayerCalibrator& calibrator : calibrators) {
    ABSL_ASSIGN_OR_RETURN(Calibration one, calibrator.Finish());
    std::ranges::move(one.layers, std::back_inserter(all.layers));
    all.grids.merge(one.grids);
  }
  return all;
}

}  // namespace onnxmill
