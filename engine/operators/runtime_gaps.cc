#include "engine/operators/runtime_gaps.h"

#include <algorithm>
#include <array>
#include <string_view>

namespace onnxmill {
namespace {

struct RuntimeGap {
  std::string_view op_type;
  std::string_view attribute;  // If named: only where it is given, and is not "none".
  size_t output = 0;           // Only where the node has this one.
};

// tests/models/test_float16_audit.py checks each row.
constexpr auto kRuntimeGaps = std::to_array<RuntimeGap>({
    {"Attention", "", 3},
    {"EyeLike"},

    {"RandomNormal"},
    {"RandomUniform"},
    {"ScatterElements", "reduction"},
    {"ScatterND", "reduction"},
});

// tests/models/test_fitting_audit.py checks each.
constexpr auto kInt32Gaps =
    std::to_array<std::string_view>({"CenterCropPad", "OneHot", "Trilu", "Unique"});

}  // namespace

bool LacksInt32Kernel(const Node& node) {
  // Shape inference reads the axes of a Pad as int64, whatever their type.
  return (node.is("Pad") && node.optional_input(3) != nullptr) ||
         std::ranges::any_of(kInt32Gaps,
                             [&](std::string_view op_type) { return node.is(op_type); });
}

bool LacksFloat16Kernel(const Node& node) {
  return std::ranges::any_of(kRuntimeGaps, [&](const RuntimeGap& gap) {
    return node.is(gap.op_type) && node.optional_output(gap.output) != nullptr &&
           (gap.attribute.empty() || node.String(gap.attribute, "none") != "none");
  });
}

}  // namespace onnxmill
