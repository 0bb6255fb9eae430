#include "passes/fitting/equal_rows.h"

#include <algorithm>

#include "engine/analysis/axis_map.h"
#include "files/byte_range.h"

namespace onnxmill {
namespace {

// How many nodes to look through. Each may be reached on several ways.
constexpr int kMostRowSteps = 256;

absl::StatusOr<bool> AreStoredRowsEqual(const Tensor& tensor, const BatchPlace& place,
                                        int64_t size) {
  const uint64_t groups =
      *ElementCount(tensor.dims().first(place.axis)) * place.outer.number().value_or(0);
  if (groups == 0 || InfoOf(tensor.type()).bits < 8) return false;
  const uint64_t row = tensor.byte_size() / groups / size;
  std::string first;
  std::string other;
  for (uint64_t group = 0; group < groups; ++group) {
    for (const ByteRange block : Cut({group * size * row, row}, kBlockBytes)) {
      first.resize(block.size);
      other.resize(block.size);
      ABSL_RETURN_IF_ERROR(tensor.payload()->Read(block.offset, first));
      for (int64_t index = 1; index < size; ++index) {
        ABSL_RETURN_IF_ERROR(tensor.payload()->Read(block.offset + (index * row), other));
        if (first != other) return false;
      }
    }
  }
  return true;
}

bool AreRowsEqual(const Value& value, const BatchPlace& place, int64_t size,
                  const Analysis& analysis, int& steps) {
  if (analysis.Of(&value).size(place.axis) == 1) return true;
  if (const std::optional<Tensor> tensor = value.constant()) {
    return analysis.reader().Take(AreStoredRowsEqual(*tensor, place, size));
  }
  const Node* node = value.producer();
  if (node == nullptr || Has(*node, kRandom) || --steps < 0) return false;
  if (node->is("ConstantOfShape")) return true;
  if (node->is("Tile") && analysis.Of(node->inputs()[0]).size(place.axis) == 1) return true;
  const std::optional<AxisMap> map = AxisMapOf(*node, analysis);
  if (!map || value.output_index() >= map->outputs.size()) return false;
  const Ints& labels = map->outputs[value.output_index()];
  if (place.axis >= std::ssize(labels) || labels[place.axis] == AxisMap::kMixed) return false;
  for (size_t i = 0; i < std::min(node->inputs().size(), map->inputs.size()); ++i) {
    const int64_t axis =
        std::ranges::find(map->inputs[i], labels[place.axis]) - map->inputs[i].begin();
    if (node->inputs()[i] != nullptr && axis < std::ssize(map->inputs[i]) &&
        !AreRowsEqual(*node->inputs()[i], {axis, place.outer}, size, analysis, steps)) {
      return false;
    }
  }
  return true;
}

}  // namespace

bool HasEqualRows(const Value& value, const BatchPlace& place, int64_t size,
                  const Analysis& analysis) {
  int steps = kMostRowSteps;
  return size == 1 || AreRowsEqual(value, place, size, analysis, steps);
}

}  // namespace onnxmill
