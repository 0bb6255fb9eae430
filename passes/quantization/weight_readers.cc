#include "passes/quantization/weight_readers.h"

#include <algorithm>
#include <utility>

namespace onnxmill {
namespace {

std::optional<WeightReader> AsReader(const Use& use, size_t rank, bool is_transposed) {
  Node& node = *use.node;
  const std::optional<WeightSlot> slot = WeightSlotOf(node);
  if (!slot || node.optional_input(0) == nullptr || node.optional_input(1) == nullptr) {
    return std::nullopt;
  }
  const auto reader = [&](bool fits, bool reads_rows, size_t row_axes) {
    return fits ? std::optional(WeightReader{&node, slot->use, use.index,
                                             reads_rows != is_transposed, row_axes})
                : std::nullopt;
  };
  if (slot->use == WeightUse::kRecurrent) {
    return reader(rank == 3 && (use.index == 1 || use.index == 2), true, 2);
  }
  if (node.optional_output(0) == nullptr) return std::nullopt;
  if (node.is("MatMul")) return reader(true, use.index == 0, rank - 1);
  if (slot->input != use.index) return std::nullopt;
  if (slot->use == WeightUse::kFilters || slot->use == WeightUse::kTransposedFilters) {
    return reader(rank > 2, true, 1);
  }
  const int64_t axis = node.Int("axis", 0);
  return reader(rank == 2 && (axis == 0 || axis == -2), slot->channel_axis == 0, 1);
}

}  // namespace

WeightReaders FindWeightReaders(const Value& weight, size_t rank) {
  WeightReaders found;
  for (std::vector<std::pair<const Value*, bool>> pending = {{&weight, false}}; !pending.empty();) {
    const auto [value, is_transposed] = pending.back();
    pending.pop_back();
    found.has_other_readers |= value->is_output();
    for (const Use& use : value->uses()) {
      Node& node = *use.node;
      const bool relays = node.is("Identity") || (node.is("Transpose") && rank == 2);
      if (const std::optional<WeightReader> reader = AsReader(use, rank, is_transposed)) {
        found.readers.push_back(*reader);
      } else if (relays && node.optional_output(0) != nullptr) {
        const bool swaps = node.is("Transpose") && node.Ints("perm") != std::vector<int64_t>{0, 1};
        found.relays.push_back(&node);
        pending.emplace_back(node.output(), is_transposed != swaps);
      } else {
        found.has_other_readers = true;
      }
    }
  }
  // A table is stored for one way of looking it up.
  const auto looks_up = [&](bool rows) {
    return std::ranges::any_of(found.readers, [&](const WeightReader& it) {
      return it.use == WeightUse::kTable && it.reads_rows == rows;
    });
  };
  found.has_other_readers |= looks_up(true) && looks_up(false);
  found.has_other_readers |= std::ranges::any_of(found.readers, [&](const WeightReader& it) {
    return it.row_axes != found.readers.front().row_axes;
  });
  return found;
}

}  // namespace onnxmill
