#include "engine/verify/layers.h"

#include <algorithm>
#include <ranges>
#include <string>
#include <utility>

#include "absl/container/node_hash_map.h"
#include "base/text.h"
#include "engine/analysis/liveness.h"
#include "engine/operators/signatures.h"
#include "engine/operators/traits.h"
#include "engine/rewrite/probes.h"
#include "engine/verify/emulation.h"
#include "engine/verify/sketch.h"

namespace onnxmill {
namespace {

constexpr size_t kMostLayers = 2000;
constexpr size_t kMostSuspects = 5;
constexpr size_t kMostNameBytes = 1000;

struct Deviation {
  double relative = 0;
  double absolute = 0;

  void TakeIn(const Deviation& other) {
    relative = std::max(relative, other.relative);
    absolute = std::max(absolute, other.absolute);
  }
};

// A node that only makes the signal smaller, as Relu does, is not to blame for the larger share
// that the error then has.
double GrowthAt(const ProbedValue& value, const Deviation& before, const Deviation& after) {
  if (!value.is_rounded || after.relative <= before.relative) return 0;
  const Traits* traits = FindTraits(value.op_type);
  const bool has_weights = traits != nullptr && (traits->flags & kAppliesWeights) != 0;
  const double added =
      has_weights || after.absolute == 0 ? 1 : 1 - (before.absolute / after.absolute);
  return std::clamp(added * after.relative, 0.0, after.relative - before.relative);
}

using Sketches = absl::node_hash_map<std::string, Sketch>;

ValueSet NeededForDeciding(const Model& model, const Pairing& pairing) {
  absl::flat_hash_set<std::string_view> deciding;
  for (const PairedOutput& output : pairing.outputs) {
    if (output.decides) deciding.insert(output.name);
  }
  ValueSet needed;
  for (const Node& node : model.graph().node_list() | std::views::reverse) {
    if (std::ranges::none_of(node.outputs(), [&](const Value* it) {
          return it != nullptr && (needed.contains(it) || deciding.contains(it->name()));
        })) {
      continue;
    }
    for (const Value* value : ReadBy(node)) needed.insert(value);
  }
  return needed;
}

// `errors` is by the id of a probe. A value that only one model has carries that of its inputs.
std::vector<v1::LayerError> TraceGrowth(const Model& model, std::span<const ProbedValue> values,
                                        std::span<const std::optional<Deviation>> errors,
                                        const Pairing& pairing) {
  const ValueSet needed = NeededForDeciding(model, pairing);
  absl::flat_hash_map<const Value*, Deviation> carried;
  std::vector<v1::LayerError> layers;
  for (const Node* node : model.graph().NodesInOrder()) {
    Deviation error;
    for (const Value* input : ReadBy(*node)) error.TakeIn(carried[input]);
    for (const Graph* subgraph : node->subgraphs()) {
      for (const Value* output : subgraph->outputs()) error.TakeIn(carried[output]);
    }
    const size_t id = node->Int("id", 0);
    if (node->domain() == kProbeDomain && errors[id] && needed.contains(node->inputs().front())) {
      v1::LayerError& layer = layers.emplace_back();
      layer.set_node(Shorten(Printable(values[id].node), kMostNameBytes));
      layer.set_op_type(Shorten(Printable(values[id].op_type), 64));
      layer.set_error(errors[id]->relative);
      layer.set_growth(GrowthAt(values[id], error, *errors[id]));
      error = *errors[id];
    }
    for (const Value* output : node->outputs()) {
      if (output != nullptr) carried[output] = error;
    }
  }
  return layers;
}

// A large step, or a leap from next to nothing, which later layers may then have blown up.
void MarkSuspects(std::vector<v1::LayerError>& layers) {
  double most = 0;
  for (const v1::LayerError& layer : layers) most = std::max(most, layer.growth());
  for (size_t count = 0; v1::LayerError& layer : layers) {
    const bool leaps = layer.growth() > 0.9 * layer.error() && layer.growth() > 0.02 * most;
    if (!leaps && layer.growth() <= 0.25 * most) continue;
    layer.set_suspect(true);
    if (++count == kMostSuspects) return;
  }
}

void KeepThoseThatGrowMost(std::vector<v1::LayerError>& layers) {
  if (layers.size() <= kMostLayers) return;
  std::vector<const v1::LayerError*> ranked;
  ranked.reserve(layers.size());
  for (const v1::LayerError& layer : layers) ranked.push_back(&layer);
  std::ranges::stable_sort(ranked, std::greater(), [](const v1::LayerError* it) {
    return std::pair(it->suspect(), it->growth());
  });
  ranked.resize(kMostLayers);
  std::ranges::sort(ranked);
  std::vector<v1::LayerError> kept;
  kept.reserve(ranked.size());
  for (const v1::LayerError* layer : ranked) kept.push_back(*layer);
  layers = std::move(kept);
}

}  // namespace

absl::StatusOr<std::vector<v1::LayerError>> CompareLayers(
    const Model& original, const Model& converted, const Pairing& pairing,
    const OriginalNames& renamed, const Selection& samples, const TrialSettings& settings,
    Spill& spill) {
  const auto floats = {DataType::kFloat, DataType::kFloat16, DataType::kBfloat16};
  ABSL_ASSIGN_OR_RETURN(ProbedModel first, WithProbes(original, floats, spill));
  Sketches expected;
  const auto sketch = [&](const Observed& seen) {
    expected[first.values[seen.id].name].Add(seen.values);
  };
  ABSL_ASSIGN_OR_RETURN(const Reference reference,
                        Reference::Of(Runner(std::move(first.model), settings, spill), samples,
                                      spill, {.observer = sketch}));

  ABSL_ASSIGN_OR_RETURN(ProbedModel second, WithProbes(converted, floats, spill));
  Sketches actual;
  const auto observe = [&](const Observed& seen) {
    Overflow unused;
    RoundAsADeviceWould(seen.values, second.values[seen.id].type, unused);
    actual[second.values[seen.id].name].Add(seen.values);
  };
  const Runner runner(std::move(second.model), settings, spill);
  ABSL_RETURN_IF_ERROR(
      runner.Run(reference.InputsFor(pairing, samples), {.observer = observe}).status());

  std::vector<std::optional<Deviation>> errors;
  for (const ProbedValue& value : second.values) {
    const auto old_name = renamed.find(value.name);
    const auto found = expected.find(old_name != renamed.end() ? old_name->second : value.name);
    const std::optional<double> error =
        found != expected.end() ? actual[value.name].ErrorFrom(found->second) : std::nullopt;
    errors.push_back(error ? std::optional(Deviation{*error, *error * found->second.rms()})
                           : std::nullopt);
  }
  std::vector<v1::LayerError> layers = TraceGrowth(runner.model(), second.values, errors, pairing);
  MarkSuspects(layers);
  KeepThoseThatGrowMost(layers);
  return layers;
}

}  // namespace onnxmill
