#include "passes/quantization/layers.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include <algorithm>
#include <cstring>
#include <optional>

#include "engine/analysis/constant_reader.h"
#include "engine/tensor/mapped_payload.h"

namespace onnxmill {
namespace {

std::optional<Layer> AsLayer(const Use& use, std::span<const int64_t> dims, bool is_transposed) {
  const size_t rank = dims.size();
  Node& node = *use.node;
  const std::optional<WeightSlot> slot = WeightSlotOf(node);
  if (!slot || rank < 2 || node.optional_input(0) == nullptr || node.optional_input(1) == nullptr) {
    return std::nullopt;
  }
  const auto layer_if = [&](bool fits, bool reads_rows, size_t row_axes) -> std::optional<Layer> {
    if (!fits) return std::nullopt;
    return Layer{&node, use.index, slot->use, is_transposed, reads_rows != is_transposed, row_axes};
  };
  if (slot->use == WeightUse::kRecurrent) {
    return layer_if(rank == 3 && (use.index == 1 || use.index == 2), true, 2);
  }
  if (node.optional_output(0) == nullptr) return std::nullopt;
  if (node.is("MatMul")) return layer_if(true, use.index == 0, rank - 1);
  if (slot->input != use.index) return std::nullopt;
  if (slot->use == WeightUse::kFilters || slot->use == WeightUse::kTransposedFilters) {
    return layer_if(rank > 2, true, 1);
  }
  const int64_t axis = node.Int("axis", 0);
  if (slot->use != WeightUse::kTable || rank == 2) {
    return layer_if(rank == 2 && (axis == 0 || axis == -2), slot->channel_axis == 0, 1);
  }
  // A stack of matrices, such as experts. Each row of each has a scale.
  return layer_if(axis == 0 && dims.back() >= 16, true, rank - 1);
}

std::optional<Tensor> Dequantized(const Node& node, const Tensor& codes) {
  ConstantReader reader;  // What it cannot read stays as it is.
  const std::optional<Floats> scales = reader.FloatsOf(node.optional_input(1));
  const int64_t rank = std::ssize(codes.dims());
  const int64_t axis = node.Int("axis", 1) + (node.Int("axis", 1) < 0 ? rank : 0);
  if (!scales || node.inputs()[1]->constant()->type() != DataType::kFloat || !codes.is_big() ||
      node.Int("block_size", 0) != 0 || node.Int("output_dtype", 0) > 1 || axis < 0 ||
      axis >= rank || (scales->size() != 1 && std::ssize(*scales) != codes.dims()[axis])) {
    return std::nullopt;
  }
  std::string zeros(scales->size(), '\0');
  if (const Value* given = node.optional_input(2)) {
    if (!given->is_constant() || given->constant()->byte_size() != zeros.size()) {
      return std::nullopt;
    }
    zeros = reader.Take(given->constant()->payload()->ReadAll());
    if (zeros.empty()) return std::nullopt;
  }
  const uint64_t run = *ElementCount(codes.dims().subspan(axis + 1));
  // Unsigned codes have the same differences once their top bit is flipped.
  const int flip = codes.type() == DataType::kUint8 ? 0x80 : 0;
  const auto restore = [=](uint64_t first, std::span<const char> from, std::span<char> to) {
    for (size_t i = 0; i < from.size(); ++i) {
      const size_t channel = (first + i) / run % zeros.size();
      const int steps =
          static_cast<int8_t>(from[i] ^ flip) - static_cast<int8_t>(zeros[channel] ^ flip);
      const float value = static_cast<float>(steps) * (*scales)[channel];
      std::memcpy(&to[i * sizeof(float)], &value, sizeof(float));
    }
    return absl::OkStatus();
  };
  return codes.With(DataType::kFloat, MappedPayload(codes.payload(), 1, sizeof(float), restore));
}

}  // namespace

std::optional<Tensor> RestoredTensor(const Value& value) {
  const Node* node = value.producer();
  const Value* input = node != nullptr ? node->optional_input(0) : nullptr;
  const std::optional<Tensor> stored = input != nullptr ? input->constant() : std::nullopt;
  if (!stored) return std::nullopt;
  const DataType type = stored->type();
  if (node->is("DequantizeLinear") && (type == DataType::kInt8 || type == DataType::kUint8)) {
    return Dequantized(*node, *stored);
  }
  const bool widens = node->is("Cast") &&
                      node->Int("to", 0) == static_cast<int64_t>(DataType::kFloat) &&
                      (type == DataType::kFloat16 || type == DataType::kBfloat16);
  return widens ? std::optional(stored->AsFloats(DataType::kFloat)) : std::nullopt;
}

Weight WeightOf(Value& stored, Tensor tensor) {
  Weight weight = {&stored, std::move(tensor)};
  const size_t rank = weight.tensor.rank();
  for (std::vector<std::pair<const Value*, bool>> pending = {{&stored, false}}; !pending.empty();) {
    const auto [value, is_transposed] = pending.back();
    pending.pop_back();
    weight.has_other_readers |= value->is_output();
    for (const Use& use : value->uses()) {
      Node& node = *use.node;
      const bool relays = node.is("Identity") || (node.is("Transpose") && rank == 2);
      if (const std::optional<Layer> layer = AsLayer(use, weight.tensor.dims(), is_transposed)) {
        weight.layers.push_back(*layer);
      } else if (relays && node.optional_output(0) != nullptr) {
        const bool swaps = node.is("Transpose") && node.Ints("perm") != std::vector<int64_t>{0, 1};
        weight.relays.push_back(&node);
        pending.emplace_back(node.output(), is_transposed != swaps);
      } else {
        weight.has_other_readers = true;
      }
    }
  }
  // A weight is stored as one matrix, and a table for one way of looking it up.
  const auto lookup = std::ranges::find_if(weight.layers, &Layer::is_table);
  weight.has_other_readers |= std::ranges::any_of(weight.layers, [&](const Layer& it) {
    return it.row_axes != weight.layers.front().row_axes ||
           (rank > 2 && it.is_table() != weight.layers.front().is_table()) ||
           (it.is_table() && it.reads_rows != lookup->reads_rows);
  });
  return weight;
}

std::string PlaceOf(const Weight& weight) {
  std::string place = absl::StrJoin(weight.tensor.dims(), " ");
  for (const Layer& layer : weight.layers) {
    const Value* result = layer.node->optional_output(0);
    if (result == nullptr || result->uses().empty()) continue;
    const Use& next = result->uses().front();
    absl::StrAppend(&place, " ", next.node->op_type(), next.index);
  }
  return place;
}

std::vector<Weight> FindWeights(const Model& model) {
  std::vector<Weight> weights;
  for (const Graph* graph : model.graph().WithSubgraphs()) {
    for (Value* value : graph->values()) {
      const std::optional<Tensor> tensor =
          value->stored() ? value->stored() : RestoredTensor(*value);
      if (!tensor || (tensor->type() != DataType::kFloat && tensor->type() != DataType::kFloat16)) {
        continue;
      }
      Weight weight = WeightOf(*value, *tensor);
      if (value->stored() || !weight.layers.empty()) weights.push_back(std::move(weight));
    }
  }
  return weights;
}

}  // namespace onnxmill
