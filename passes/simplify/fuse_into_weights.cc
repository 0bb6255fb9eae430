// Moves a scale and a shift for each channel into the weight and the bias of the layer before.
//
//   BatchNormalization(Conv(x, w, b))  ->  Conv(x, w * scale, b * scale + shift)
//
// All is float32 and constant, and nothing else reads the layer's result or a weight that changes.

#include <algorithm>
#include <array>
#include <cmath>

#include "engine/tensor/float_scan.h"
#include "engine/tensor/mapped_payload.h"
#include "passes/simplify/rule_sets.h"

namespace onnxmill {
namespace {

constexpr int64_t kMaxChannels = kMiB / sizeof(float);
constexpr size_t kMaxMovers = 4;

// A number for each channel.
using Channels = std::vector<double>;

// A Conv, a ConvTranspose, a Gemm, or a MatMul with or without an Add.
struct Layer {
  const Node* product;
  const Node* add = nullptr;
  Value* bias = nullptr;
  int64_t channels = 0;
  int64_t rank = 0;  // Of its result; at least.
  int64_t axes_after_channel = 0;
  ChannelLayout layout = {};
};

std::optional<Layer> LayerBefore(const Match& m, const Value* result) {
  Layer layer = {.product = m.PrivateProducer(result)};
  if (layer.product != nullptr && layer.product->is("Add")) {
    layer.add = layer.product;
    const size_t side = layer.add->inputs()[0]->is_constant() ? 1 : 0;
    layer.bias = layer.add->inputs()[1 - side];
    layer.product = m.PrivateProducer(layer.add->inputs()[side]);
    if (layer.product != nullptr && !layer.product->is("MatMul")) return std::nullopt;
  }
  if (layer.product == nullptr) return std::nullopt;
  const Node& node = *layer.product;
  const std::optional<WeightSlot> slot = WeightSlotOf(node);
  if (!slot || slot->use == WeightUse::kTable || slot->use == WeightUse::kRecurrent) {
    return std::nullopt;
  }
  const bool is_matrix = slot->use == WeightUse::kMatrix;
  const Facts& weight = m.facts(node.inputs()[1]);
  const Ints dims = weight.fixed_dims().value_or(Ints());
  const uint64_t count = ElementCount(dims).value_or(0);
  if (weight.type != DataType::kFloat || count == 0 || dims.size() < 2 ||
      is_matrix != (dims.size() == 2)) {
    return std::nullopt;
  }

  if (!node.is("MatMul")) layer.bias = node.optional_input(2);
  layer.rank = node.is("MatMul") ? m.facts(node.output()).rank().value_or(1) : std::ssize(dims);
  layer.axes_after_channel = std::ssize(dims) - 2;
  const size_t axis = slot->channel_axis;
  // The weight of a ConvTranspose has the channels of one group on its axis.
  const int64_t groups = node.is("ConvTranspose") ? node.Int("group", 1) : 1;
  if (groups < 1 || dims[0] % groups != 0) return std::nullopt;
  layer.channels = dims[axis] * groups;
  layer.layout = {.run = *ElementCount(std::span(dims).subspan(axis + 1)),
                  .period = static_cast<uint64_t>(dims[axis]),
                  .group = count / groups};
  return layer.channels <= kMaxChannels ? std::optional(layer) : std::nullopt;
}

// The values of a constant that varies only with the channel when it meets the layer's result.
std::optional<Channels> PerChannel(const Value* value, const Layer& layer,
                                   int64_t axes_after_channel, const Match& m) {
  const std::optional<Tensor> tensor = value->constant();
  if (!tensor || std::cmp_greater(tensor->rank(), layer.rank)) return std::nullopt;
  const int64_t axis = std::ssize(tensor->dims()) - 1 - axes_after_channel;
  const uint64_t count = *ElementCount(tensor->dims());
  const bool varies =
      axis >= 0 && tensor->dims()[axis] == layer.channels && std::cmp_equal(count, layer.channels);
  const auto floats = varies || count == 1 ? m.reader().FloatsOf(value) : std::nullopt;
  if (!floats) return std::nullopt;
  return varies ? Channels(floats->begin(), floats->end()) : Channels(layer.channels, (*floats)[0]);
}

bool IsFinite(const Channels& values) {
  return std::ranges::all_of(values,
                             [](double it) { return std::isfinite(static_cast<float>(it)); });
}

// A big weight is read for this only if the scale is huge. Should it overflow all the same, the job
// fails when the weight is written.
bool MayOverflow(const Value* weight, const Channels& scale, const Match& m) {
  static constexpr double kHugeScale = 0x1p16;
  double factor = 0;
  for (const double it : scale) factor = std::max(factor, std::abs(it));
  if (factor <= 1 || (factor < kHugeScale && weight->constant()->is_big())) return false;
  const Floats largest =
      m.reader().Take(MaxFiniteMagnitudes({&weight->constant()->payload(), 1}, Execution()));
  return largest.empty() || !IsFinite({largest.front() * factor});
}

// Either of `scale` and `shift` may be empty. `movers` lead from the layer to the node.
bool Fuse(Match& m, const Layer& layer, const Channels& scale, const Channels& shift,
          std::span<const Node* const> movers = {}) {
  const Node& product = *layer.product;
  Value* weight = product.inputs()[1];
  if (!scale.empty() &&
      (!weight->is_constant() ||
       !m.Requires(m.liveness().HasOneReader(*weight), "another node reads the weight too"))) {
    return false;
  }
  if (!shift.empty() && product.is("MatMul") && layer.add == nullptr) return false;

  const bool has_bias = layer.bias != nullptr || !shift.empty();
  std::optional<Channels> bias =
      layer.bias != nullptr ? PerChannel(layer.bias, layer, 0, m) : Channels(layer.channels, 0);
  if (!bias) return false;
  for (int64_t i = 0; i < layer.channels; ++i) {
    (*bias)[i] *= product.Float("beta", 1) * (scale.empty() ? 1 : scale[i]);
    (*bias)[i] += shift.empty() ? 0 : shift[i];
  }
  const bool stays_finite = IsFinite(scale) && IsFinite(*bias) && !MayOverflow(weight, scale, m);
  if (!m.Requires(stays_finite, "the weight or the bias would not be finite")) return false;

  if (!scale.empty()) {
    const Tensor old = *weight->constant();
    weight = m.Constant("weight",
                        old.With(old.type(), ScaledPayload(old.payload(), layer.layout, scale)));
  }
  const std::vector<float> rounded(bias->begin(), bias->end());
  Value* new_bias = has_bias ? m.Constant("bias", Tensor::FloatList(rounded)) : nullptr;

  // Each node on the way now makes another value, so each is made anew.
  std::vector<const Node*> path = {&product};
  if (layer.add != nullptr) path.push_back(layer.add);
  path.insert(path.end(), movers.begin(), movers.end());
  Value* previous = product.inputs()[0];
  for (const Node* old : path) {
    if (old == path.back()) m.BecomeCopyOf(*old);
    Node& copy = old == path.back() ? m.node() : m.AddCopyOf(*old);
    copy.set_input(0, previous);
    if (old == layer.add) copy.set_input(1, new_bias);
    if (old == &product) {
      copy.set_input(1, weight);
      copy.RemoveAttribute("beta");
      if (has_bias && layer.add == nullptr) copy.set_input(2, new_bias);
    }
    previous = copy.output();
  }
  return true;
}

bool BatchNormalization(Match& m) {
  const Node& node = m.node();
  const std::optional<Layer> layer = LayerBefore(m, m["x"]);
  if (!m.Requires(layer.has_value(), "it is not the only reader of a float32 layer") ||
      m.facts(m["x"]).rank().value_or(layer->rank) != layer->axes_after_channel + 2 ||
      std::ranges::count(node.outputs(), nullptr) + 1 != std::ssize(node.outputs())) {
    return false;
  }
  std::array<Channels, 4> parameters;
  for (size_t i = 0; i < parameters.size(); ++i) {
    const std::optional<Channels> values = PerChannel(m.input(i + 1), *layer, 0, m);
    if (!values || m.facts(m.input(i + 1)).dims != Dims{layer->channels}) return false;
    parameters[i] = *values;
  }
  auto& [scale, shift, mean, variance] = parameters;
  for (int64_t i = 0; i < layer->channels; ++i) {
    scale[i] /= std::sqrt(variance[i] + node.Float("epsilon", 1e-5F));
    shift[i] -= mean[i] * scale[i];
  }
  return Fuse(m, *layer, scale, shift);
}

bool Arithmetic(Match& m) {
  const Node& node = m.node();
  const bool scales = node.is("Mul") || node.is("Div");
  // One factor for all elements does not care how they have been moved since.
  const bool is_uniform = scales && m.facts(m["c"]).rank() == 0;
  std::vector<const Node*> movers;
  const Value* result = m["x"];
  while (is_uniform && movers.size() < kMaxMovers) {
    const Node* mover = m.PrivateProducer(result);
    if (mover == nullptr || (!Has(*mover, kReshapes) && !mover->is("Transpose"))) break;
    movers.insert(movers.begin(), mover);
    result = mover->inputs()[0];
  }
  const std::optional<Layer> layer = LayerBefore(m, result);
  auto values = layer ? PerChannel(m["c"], *layer, layer->axes_after_channel, m) : std::nullopt;
  if (!values) return false;
  for (double& value : *values) {
    value = node.is("Div") ? 1 / value : node.is("Sub") ? -value : value;
  }
  return scales ? Fuse(m, *layer, *values, {}, movers) : Fuse(m, *layer, {}, *values);
}

void FuseIntoWeights(Rewriter& rewriter) {
  rewriter.Add("fused_into_weights", "BatchNormalization<epsilon, momentum>(x)",
               BatchNormalization);
  rewriter.Add("fused_into_weights", "Mul|Div|Add|Sub(x, #c)", Arithmetic);
}

}  // namespace

PassDescriptor FuseIntoWeightsPass() {
  return {
      .name = "fuse_into_weights",
      .summary = "Fold BatchNormalization, Mul and Add into the weights of the layer before.",
      .details =
          "The layer is a float32 Conv, ConvTranspose, Gemm or MatMul, and the constant of a Mul, "
          "Div, Add or Sub varies only by channel. Weights are scaled as the output is written. A "
          "weight that another node reads is never scaled.",
      .reads_weights = true,
      .add_rules = FuseIntoWeights,
  };
}

}  // namespace onnxmill
