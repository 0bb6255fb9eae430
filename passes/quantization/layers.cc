#include "passes/quantization/layers.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "engine/tensor/permuted_payload.h"

namespace onnxmill {
namespace {

struct StoredWeight {
  const Value* value;
  Tensor tensor;
  bool is_transposed = false;
};

// Looks through Identities and the Transposes of matrices, which exporters put before shared
// weights.
std::optional<StoredWeight> StoredBehind(const Value* value) {
  bool is_transposed = false;
  for (; value != nullptr; value = value->producer()->optional_input(0)) {
    if (const std::optional<Tensor> tensor = value->constant()) {
      if (tensor->type() != DataType::kFloat || (is_transposed && tensor->rank() != 2)) break;
      return StoredWeight{value, *tensor, is_transposed};
    }
    const Node* node = value->producer();
    if (node == nullptr || (!node->is("Identity") && !node->is("Transpose"))) break;
    if (node->Ints("perm").size() > 2) break;
    is_transposed ^= node->is("Transpose") && node->Ints("perm") != Ints{0, 1};
  }
  return std::nullopt;
}

// Empty unless `value` has one for each of `outputs` channels, along its last axis.
absl::StatusOr<Floats> BiasIn(const Value* value, uint64_t outputs) {
  const std::optional<StoredWeight> bias = StoredBehind(value);
  if (!bias || bias->is_transposed || bias->tensor.rank() == 0 ||
      std::cmp_not_equal(bias->tensor.dims().back(), outputs) ||
      ElementCount(bias->tensor.dims()) != outputs) {
    return Floats();
  }
  ABSL_ASSIGN_OR_RETURN(const std::optional<Floats> values, bias->tensor.ReadFloats());
  const bool is_finite =
      values && std::ranges::all_of(*values, [](float it) { return std::isfinite(it); });
  return is_finite ? *values : Floats();
}

ChannelMatrix MatrixOf(const Node& node, WeightUse use, const Tensor& tensor) {
  const std::span<const int64_t> dims = tensor.dims();
  const size_t row_axes = use == WeightUse::kRecurrent ? 2 : 1;
  ChannelMatrix matrix = {tensor.payload(), *ElementCount(dims.first(row_axes)),
                          *ElementCount(dims.subspan(row_axes)),
                          use != WeightUse::kMatrix || node.Int("transB", 0) != 0};
  if (use == WeightUse::kFilters) {
    matrix.taps = *ElementCount(dims.subspan(2));
    matrix.groups = node.Int("group", 1);
  }
  return matrix;
}

std::string_view WhyNoLayer(const Node& node, const std::optional<StoredWeight>& weight) {
  const Value* operand = node.optional_input(1);
  if (!node.is("Conv") && !node.is("Gemm") && !node.is("MatMul") && !node.is("LSTM")) {
    return "ONNX Runtime has no integer kernel for it";
  }
  if (operand != nullptr && operand->is_overridable()) {
    return "its weight is an input too: put remove_initializer_from_input first";
  }
  if (!weight) return "its second input is no float32 constant";
  const size_t rank = weight->tensor.rank();
  const bool has_usual_rank = node.is("Conv") ? rank > 2 : rank == (node.is("LSTM") ? 3 : 2);
  const int64_t groups = node.Int("group", 1);
  if (!has_usual_rank || weight->tensor.byte_size() == 0 || groups < 1 ||
      weight->tensor.dims().front() % groups != 0) {
    return "its weight has an unusual shape";
  }
  if (node.optional_input(0) == nullptr ||
      (node.optional_output(0) == nullptr && !node.is("LSTM")) ||
      StoredBehind(node.optional_input(0))) {
    return "it computes a constant: put simplify first";
  }
  if (node.Int("transA", 0) != 0 || node.Float("alpha", 1) != 1 || node.Float("beta", 1) != 1 ||
      node.Int("layout", 0) != 0) {
    return "the integer kernel lacks one of its attributes";
  }
  return "";
}

absl::Status FindBias(Layer& layer) {
  const Node& node = *layer.node;
  if (layer.use == WeightUse::kRecurrent) return absl::OkStatus();
  const Node* add = node.is("MatMul") ? OnlyReaderOf(node.output()) : nullptr;
  const Value* bias = node.optional_input(2);
  if (add != nullptr && add->is("Add") && add->inputs().size() == 2) {
    bias = add->inputs()[add->inputs()[0] == node.output() ? 1 : 0];
    // One of a higher rank might add axes to the result.
    const std::optional<StoredWeight> stored = StoredBehind(bias);
    if (!stored || stored->tensor.rank() != 1) return absl::OkStatus();
  }
  ABSL_ASSIGN_OR_RETURN(layer.bias, BiasIn(bias, layer.weight.outputs()));
  if (!layer.bias.empty()) layer.bias_add = add;
  return absl::OkStatus();
}

}  // namespace

const Node* OnlyReaderOf(const Value* value) {
  if (value == nullptr || value->uses().size() != 1 || value->is_output()) return nullptr;
  const Node* reader = value->uses().front().node;
  return &reader->graph() == &value->graph() && reader->optional_output(0) != nullptr ? reader
                                                                                      : nullptr;
}

absl::StatusOr<std::vector<Layer>> FindLayers(const Model& model, const Analysis& analysis,
                                              LayerObjection objection, KeptNodes& kept,
                                              Spill& spill) {
  const Permuter permuter;
  std::vector<Layer> layers;
  for (const Node* node : model.graph().NodesInOrder()) {
    if (!Has(*node, kAppliesWeights) || kept.contains(node)) continue;
    std::optional<StoredWeight> weight = StoredBehind(node->optional_input(1));
    std::string_view why = WhyNoLayer(*node, weight);
    const std::optional<StoredWeight> second = StoredBehind(node->optional_input(2));
    if (why.empty() && node->is("LSTM") && (!second || second->tensor.rank() != 3)) {
      why = "its third input is no float32 constant";
    }
    if (why.empty() && !analysis.IsSound(*node)) why = "it does not suit its inputs";
    if (!why.empty()) {
      kept.emplace(node, why);
      continue;
    }
    Tensor& tensor = weight->tensor;
    if (weight->is_transposed) {
      ABSL_ASSIGN_OR_RETURN(PayloadPtr turned, permuter.Permute(tensor.payload(), sizeof(float),
                                                                tensor.dims(), Ints{1, 0}, spill));
      tensor =
          Tensor(DataType::kFloat, Ints{tensor.dims()[1], tensor.dims()[0]}, std::move(turned));
    }
    const WeightUse use = TraitsOf(*node).weight;
    Layer layer = {node, use, weight->value, Ints(tensor.dims().begin(), tensor.dims().end()),
                   MatrixOf(*node, use, tensor)};
    layer.is_transposed = weight->is_transposed;
    if (use == WeightUse::kRecurrent) layer.recurrence = MatrixOf(*node, use, second->tensor);
    ABSL_RETURN_IF_ERROR(FindBias(layer));
    if (why = objection(layer); !why.empty()) {
      kept.emplace(node, why);
    } else {
      layers.push_back(std::move(layer));
    }
  }
  return layers;
}

}  // namespace onnxmill
