#include "passes/quantization/integer_layers.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "engine/tensor/permuted_payload.h"

namespace onnxmill {
namespace {

using WeightsByLayer = absl::flat_hash_map<LayerId, std::pair<const Layer*, const Weight*>>;

std::optional<Tensor> ConstantBehindIdentities(const Value* value) {
  while (value != nullptr && value->producer() != nullptr && value->producer()->is("Identity")) {
    value = value->producer()->optional_input(0);
  }
  if (value == nullptr) return std::nullopt;
  return value->is_constant() ? value->constant() : RestoredTensor(*value);
}

ChannelMatrix MatrixOf(const Node& node, WeightUse use, const Tensor& tensor) {
  const std::span<const int64_t> dims = tensor.dims();
  const size_t row_axes = use == WeightUse::kRecurrent ? 2 : 1;
  ChannelMatrix matrix = {tensor.payload(), *ElementCount(dims.first(row_axes)),
                          *ElementCount(dims.subspan(row_axes)),
                          use != WeightUse::kMatrix || node.Int("transB", 0) != 0};
  if (use == WeightUse::kFilters || use == WeightUse::kTransposedFilters) {
    matrix.taps = *ElementCount(dims.subspan(2));
    matrix.groups = node.Int("group", 1);
  }
  return matrix;
}

// The reason why no integer kernel can compute the node, or nothing.
std::string_view ObjectionToNode(const Node& node, const Form& form,
                                 const WeightsByLayer& weights) {
  const bool upsamples = node.is("ConvTranspose") && form.format == Form::Format::kTensorRt &&
                         node.Int("group", 1) == 1;
  if (!node.is("Conv") && !node.is("Gemm") && !node.is("MatMul") && !node.is("LSTM") &&
      !upsamples) {
    return "ONNX Runtime has no integer kernel for it";
  }
  if (node.optional_input(1) != nullptr && node.optional_input(1)->is_overridable()) {
    return "its weight is an input too: put remove_initializer_from_input first";
  }
  if (!weights.contains({&node, 1})) {
    return "its second input is no float32 constant matrix or filter";
  }
  if (node.is("LSTM") && !weights.contains({&node, 2})) {
    return "its third input is no float32 constant";
  }
  const Tensor& weight = weights.at({&node, 1}).second->tensor;
  const int64_t groups = node.Int("group", 1);
  if ((node.is("MatMul") && weight.rank() != 2) || weight.byte_size() == 0 || groups < 1 ||
      weight.dims().front() % groups != 0) {
    return "its weight has an unusual shape";
  }
  if (weights.contains({&node, 0}) || ConstantBehindIdentities(node.inputs().front())) {
    return "it computes a constant: put simplify first";
  }
  if (node.Int("transA", 0) != 0 || node.Float("alpha", 1) != 1 || node.Float("beta", 1) != 1 ||
      node.Int("layout", 0) != 0) {
    return "the integer kernel lacks one of its attributes";
  }
  return "";
}

std::string_view ObjectionToForm(const IntegerLayer& layer, const Form& form) {
  constexpr uint64_t kLeastSideForTensorRt = 16;
  if (form.input == Form::Input::kDynamic) {
    if (layer.use == WeightUse::kFilters) return "a Conv gets faster only with quantize_static";
    return layer.weight.floats->size() < 4 * kKiB ? "it is too small to gain" : "";
  }
  if (form.format == Form::Format::kTensorRt && layer.use == WeightUse::kMatrix &&
      std::min(layer.weight.rows, layer.weight.columns) < kLeastSideForTensorRt) {
    return "it is too thin for TensorRT's integer kernels";
  }
  if (layer.recurrence) {
    return "ONNX Runtime has an integer kernel for it only in quantize_dynamic's form";
  }
  return layer.node->optional_input(2) != nullptr && layer.bias.empty()
             ? "its bias is not a constant for each channel"
             : "";
}

// A bias counts if it has a finite value for each output channel, along its last axis.
absl::Status FindBias(IntegerLayer& layer) {
  const Node& node = *layer.node;
  const Node* add = node.is("MatMul") ? OnlyReaderOf(node.output()) : nullptr;
  if (add != nullptr && (!add->is("Add") || add->inputs().size() != 2)) add = nullptr;
  const std::optional<Tensor> bias = ConstantBehindIdentities(
      add != nullptr ? add->inputs()[add->inputs()[0] == node.output() ? 1 : 0]
                     : node.optional_input(2));
  const uint64_t outputs = layer.weight.outputs();
  // In an Add, a bias of a higher rank might add axes to the result.
  if (layer.recurrence || !bias || bias->type() != DataType::kFloat || bias->rank() == 0 ||
      (add != nullptr && bias->rank() != 1) || std::cmp_not_equal(bias->dims().back(), outputs) ||
      ElementCount(bias->dims()) != outputs) {
    return absl::OkStatus();
  }
  ABSL_ASSIGN_OR_RETURN(std::optional<Floats> values, bias->ReadFloats());
  if (values && std::ranges::all_of(*values, [](float it) { return std::isfinite(it); })) {
    layer.bias = *std::move(values);
    layer.bias_add = add;
  }
  return absl::OkStatus();
}

}  // namespace

const Node* OnlyReaderOf(const Value* value) {
  if (value == nullptr || value->uses().size() != 1 || value->is_output()) return nullptr;
  const Node* reader = value->uses().front().node;
  return &reader->graph() == &value->graph() && reader->optional_output(0) != nullptr ? reader
                                                                                      : nullptr;
}

absl::StatusOr<std::vector<IntegerLayer>> FindIntegerLayers(const Model& model,
                                                            const Analysis& analysis,
                                                            std::span<const Weight> weights,
                                                            const Form& form, KeptNodes& kept,
                                                            Spill& spill) {
  WeightsByLayer constants;
  for (const Weight& weight : weights) {
    if (weight.value->is_overridable() || weight.value->is_shadowed() ||
        weight.tensor.type() != DataType::kFloat) {
      continue;
    }
    for (const Layer& layer : weight.layers) constants[layer.id()] = {&layer, &weight};
  }
  const Permuter permuter;
  std::vector<IntegerLayer> layers;
  for (const Node* node : model.graph().NodesInOrder()) {
    if (!Has(*node, kAppliesWeights) || kept.contains(node) || ComputesInIntegers(*node)) continue;
    std::string_view why = ObjectionToNode(*node, form, constants);
    if (why.empty() && !analysis.IsSound(*node)) why = "it does not suit its inputs";
    if (!why.empty()) {
      kept.emplace(node, why);
      continue;
    }
    const auto [found, weight] = constants.at({node, 1});
    Tensor tensor = weight->tensor;
    if (found->is_transposed || found->use == WeightUse::kTransposedFilters) {
      Ints order(tensor.rank());
      std::iota(order.begin(), order.end(), 0);
      Ints dims(tensor.dims().begin(), tensor.dims().end());
      for (Ints* it : {&order, &dims}) std::swap((*it)[0], (*it)[1]);
      ABSL_ASSIGN_OR_RETURN(PayloadPtr turned, permuter.Permute(tensor.payload(), sizeof(float),
                                                                tensor.dims(), order, spill));
      tensor = Tensor(DataType::kFloat, dims, std::move(turned));
    }
    IntegerLayer layer = {*found, weight->value, Ints(tensor.dims().begin(), tensor.dims().end()),
                          MatrixOf(*node, found->use, tensor)};
    if (layer.use == WeightUse::kRecurrent) {
      layer.recurrence = MatrixOf(*node, layer.use, constants.at({node, 2}).second->tensor);
    }
    layer.form = form;
    ABSL_RETURN_IF_ERROR(FindBias(layer));
    if (why = ObjectionToForm(layer, form); !why.empty()) {
      kept.emplace(node, why);
    } else {
      layers.push_back(std::move(layer));
    }
  }
  return layers;
}

}  // namespace onnxmill
