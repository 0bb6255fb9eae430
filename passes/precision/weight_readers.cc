#include "passes/precision/weight_readers.h"

#include <algorithm>
#include <utility>

namespace onnxmill {
namespace {

std::optional<WeightReader> AsReader(const Use& use, size_t rank, bool is_transposed) {
  Node& node = *use.node;
  const std::optional<WeightSlot> slot = WeightSlotOf(node);
  if (!slot || slot->input != use.index || node.optional_input(1 - use.index) == nullptr ||
      node.optional_output(0) == nullptr) {
    return std::nullopt;
  }
  const int64_t axis = node.Int("axis", 0);
  const bool fits =
      slot->use == WeightUse::kFilters
          ? rank > 2
          : rank == 2 && slot->use != WeightUse::kTransposedFilters && (axis == 0 || axis == -2);
  if (!fits) return std::nullopt;
  return WeightReader{&node, slot->use, (slot->channel_axis == 0) != is_transposed};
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
  return found;
}

}  // namespace onnxmill
