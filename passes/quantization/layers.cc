#include "passes/quantization/layers.h"

#include <algorithm>
#include <optional>

namespace onnxmill {
namespace {

std::optional<Layer> AsLayer(const Use& use, size_t rank, bool is_transposed) {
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
  return layer_if(rank == 2 && (axis == 0 || axis == -2), slot->channel_axis == 0, 1);
}

}  // namespace

Weight WeightOf(Value& stored) {
  Weight weight = {&stored, *stored.stored()};
  const size_t rank = weight.tensor.rank();
  for (std::vector<std::pair<const Value*, bool>> pending = {{&stored, false}}; !pending.empty();) {
    const auto [value, is_transposed] = pending.back();
    pending.pop_back();
    weight.has_other_readers |= value->is_output();
    for (const Use& use : value->uses()) {
      Node& node = *use.node;
      const bool relays = node.is("Identity") || (node.is("Transpose") && rank == 2);
      if (const std::optional<Layer> layer = AsLayer(use, rank, is_transposed)) {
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
           (it.is_table() && it.reads_rows != lookup->reads_rows);
  });
  return weight;
}

std::vector<Weight> FindWeights(const Model& model) {
  std::vector<Weight> weights;
  for (const Graph* graph : model.graph().WithSubgraphs()) {
    for (Value* value : graph->values()) {
      const std::optional<Tensor> tensor = value->stored();
      if (tensor && (tensor->type() == DataType::kFloat || tensor->type() == DataType::kFloat16)) {
        weights.push_back(WeightOf(*value));
      }
    }
  }
  return weights;
}

}  // namespace onnxmill
