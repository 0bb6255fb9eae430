// Which axes an operator treats as independent: each index along such an axis of its inputs gives
// the same index of its outputs, and has no effect on any other.

#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "engine/analysis/analysis.h"
#include "engine/operators/traits.h"

namespace onnxmill {

// Each axis has a label, as in an Einsum. An input or an output without labels has only mixed axes.
struct AxisMap {
  static constexpr int64_t kMixed = -1;

  std::vector<Ints> inputs;
  std::vector<Ints> outputs;
  Operands broadcast;  // The inputs in which a size of 1 stands for any.

  int64_t LabelOf(size_t input, size_t axis) const {
    return input < inputs.size() && axis < inputs[input].size() ? inputs[input][axis] : kMixed;
  }
};

// Empty for an operator that has no rule, and where a rank or a parameter is not known. The sizes
// in a Reshape and the like decide more than labels can say, so those have none.
std::optional<AxisMap> AxisMapOf(const Node& node, const Analysis& analysis);

}  // namespace onnxmill
