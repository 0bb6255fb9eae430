// A Reshape with allowzero, below opset 14. There, a 0 in its shape copies the input's size on that
// axis, so an empty result has to be asked for in another way.

#include <algorithm>
#include <array>
#include <optional>

#include "passes/versions/opset_rules.h"

namespace onnxmill {
namespace {

// The axes whose entry may be 0 where the input's size is not.
Ints AxesThatMayBeEmpty(const Dims& target, const std::optional<Dims>& input) {
  Ints axes;
  // allowzero rules out a 0 beside a -1.
  if (std::ranges::count(target, Dim(-1)) > 0) return axes;
  for (int64_t axis = 0; axis < std::ssize(target); ++axis) {
    const bool is_copied = input && axis < std::ssize(*input) && target[axis] == (*input)[axis];
    if (!is_copied && !target[axis].is_positive_number()) axes.push_back(axis);
  }
  return axes;
}

// The first 0 becomes -1, which an empty input makes 0 again. The others become 1, and an Expand
// brings those back to 0.
void ReshapeAndExpand(Crossing& c) {
  Value* zero = c.Constant("zero", Tensor::OfInts(Ints{0}, {}));
  Value* one = c.Constant("one", Tensor::OfInts(Ints{1}, {}));
  const auto count = [&](Value* truths) {
    return c.Op("Cast", {truths}, {{"to", DataType::kInt64}});
  };
  Value* zeros = count(c.Op("Equal", {c.input(1), zero}));
  Value* first = c.Op("Mul", {zeros, count(c.Op("Equal", {c.Op("CumSum", {zeros, zero}), one}))});
  c.node().set_input(1,
                     c.Op("Sub", {c.Op("Add", {c.input(1), zeros}), c.Op("Add", {first, first})}));
  c.Then("shaped", "Expand", {c.Op("Sub", {one, zeros})});
}

absl::Status ReshapeWithoutAllowZero(Crossing& c) {
  if (c.node().Int("allowzero", 0) == 0) return absl::OkStatus();
  c.node().RemoveAttribute("allowzero");
  if (std::optional<Dims> target = c.facts(c.input(1)).content) {
    const Ints axes = AxesThatMayBeEmpty(*target, c.facts(c.input(0)).dims);
    if (axes.empty()) return absl::OkStatus();
    const std::optional<DataType> type = c.facts(c.input(0)).type;
    if (const std::optional<Ints> sizes = Numbers(*target);
        sizes && type && std::ranges::min(*sizes) == 0) {
      c.Forward(c.Constant("empty", Tensor(*type, *sizes, MemoryPayload(""))));
      return absl::OkStatus();
    }
    (*target)[axes.front()] = -1;
    if (const std::optional<Ints> sizes = Numbers(*target);
        sizes && std::ranges::count(*sizes, 0) == 0) {
      c.node().set_input(1, c.Constant("shape", *sizes));
      return absl::OkStatus();
    }
  }
  if (c.conversion().target < 11) return Refuse("its shape may have a 0; put fix_shapes first");
  ReshapeAndExpand(c);
  return absl::OkStatus();
}

constexpr auto kReshapeRules = std::to_array<OpsetRule>({
    {14, "Reshape", nullptr, ReshapeWithoutAllowZero},
});

}  // namespace

std::span<const OpsetRule> ReshapeRules() { return kReshapeRules; }

}  // namespace onnxmill
