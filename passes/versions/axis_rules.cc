// Changes in which axes an operator works on, and in how it names them.

#include <algorithm>
#include <array>
#include <numeric>
#include <utility>

#include "passes/versions/opset_rules.h"

namespace onnxmill {
namespace {

bool HasNegative(std::span<const int64_t> axes) {
  return std::ranges::any_of(axes, [](int64_t axis) { return axis < 0; });
}

// `added` is how many more axes the result has than the input, where they count in the result.
absl::Status CountFromFront(Rewrite& rewrite, std::vector<int64_t>& axes, int64_t added = 0) {
  if (!HasNegative(axes)) return absl::OkStatus();
  ABSL_ASSIGN_OR_RETURN(const int64_t rank, rewrite.Rank());
  for (int64_t& axis : axes) axis += axis < 0 ? rank + added : 0;
  return absl::OkStatus();
}

absl::Status PositiveAxis(Rewrite& rewrite) {
  std::vector<int64_t> axis = {rewrite.node().Int("axis", 0)};
  if (axis.front() >= 0) return absl::OkStatus();
  ABSL_RETURN_IF_ERROR(CountFromFront(rewrite, axis));
  rewrite.node().SetInt("axis", axis.front());
  return absl::OkStatus();
}

// -1 was TopK's default all along.
absl::Status PositiveOrLastAxis(Rewrite& rewrite) {
  return rewrite.node().Int("axis", -1) == -1 ? absl::OkStatus() : PositiveAxis(rewrite);
}

absl::Status PositiveAxes(Rewrite& rewrite) {
  Node& node = rewrite.node();
  std::vector<int64_t> axes = node.Ints("axes");
  if (axes.empty()) return absl::OkStatus();
  ABSL_RETURN_IF_ERROR(CountFromFront(rewrite, axes, node.is("Unsqueeze") ? std::ssize(axes) : 0));
  std::ranges::sort(axes);
  node.SetInts("axes", axes);
  return absl::OkStatus();
}

absl::Status PositiveSliceAxes(Rewrite& rewrite) {
  if (rewrite.input(3) == nullptr) return absl::OkStatus();
  ABSL_ASSIGN_OR_RETURN(std::vector<int64_t> axes, rewrite.Ints(3, "axes"));
  if (!HasNegative(axes)) return absl::OkStatus();
  if (rewrite.types().ElementType(rewrite.input(3)) != DataType::kInt64) {
    return rewrite.Refuse("it has negative axes of int32");
  }
  ABSL_RETURN_IF_ERROR(CountFromFront(rewrite, axes));
  rewrite.SetInput(3, rewrite.Constant("axes", axes));
  return absl::OkStatus();
}

absl::Status PositiveScanAxes(Rewrite& rewrite) {
  const Node& node = rewrite.node();
  const bool is_negative =
      HasNegative(node.Ints("scan_input_axes")) || HasNegative(node.Ints("scan_output_axes"));
  return is_negative ? rewrite.Refuse("it has negative axes") : absl::OkStatus();
}

absl::Status OneHotUp(Rewrite& rewrite) {
  const std::optional<std::vector<int64_t>> indices = ConstantInts(rewrite.input(0));
  if (!indices || HasNegative(*indices)) {
    rewrite.Warn(
        "by the standard, a negative index selects nothing before it and counts from the end "
        "after");
  }
  return absl::OkStatus();
}

absl::Status OneHotDown(Rewrite& rewrite) {
  std::vector<int64_t> axis = {rewrite.node().Int("axis", -1)};
  if (axis.front() < -1) {
    ABSL_RETURN_IF_ERROR(CountFromFront(rewrite, axis, 1));
    rewrite.node().SetInt("axis", axis.front());
  }
  return OneHotUp(rewrite);
}

bool IsLastAxis(const Rewrite& rewrite, int64_t axis) {
  return axis == -1 || rewrite.types().Rank(rewrite.input(0)) == axis + 1;
}

// It worked on everything from `axis` on, and now works on that axis alone.
//
//   Softmax(x)  ->  Reshape(Softmax(Flatten(x)), Shape(x))
absl::Status SoftmaxUp(Rewrite& rewrite) {
  Node& node = rewrite.node();
  const int64_t axis = node.Int("axis", 1);
  if (IsLastAxis(rewrite, axis)) {
    node.SetInt("axis", axis);
    return absl::OkStatus();
  }
  Value* shape = rewrite.Before("Shape", {rewrite.input(0)}).output();
  Node& flatten = rewrite.Before("Flatten", {rewrite.input(0)});
  flatten.SetInt("axis", axis);
  node.set_input(0, flatten.output());
  node.SetInt("axis", -1);
  Node& reshape = rewrite.After("Reshape", {shape});
  if (rewrite.state().target >= 14) reshape.SetInt("allowzero", 1);  // For an empty input.
  return absl::OkStatus();
}

//   Softmax(x)  ->  Transpose(Softmax(Transpose(x))), with the axis swapped to the end and back
absl::Status SoftmaxDown(Rewrite& rewrite) {
  Node& node = rewrite.node();
  std::vector<int64_t> axis = {node.Int("axis", -1)};
  if (IsLastAxis(rewrite, axis.front())) {
    node.SetInt("axis", axis.front());
    return absl::OkStatus();
  }
  ABSL_ASSIGN_OR_RETURN(const int64_t rank, rewrite.Rank());
  ABSL_RETURN_IF_ERROR(CountFromFront(rewrite, axis));
  if (axis.front() < 0 || axis.front() >= rank) return rewrite.Refuse("its axis is out of range");
  std::vector<int64_t> order(rank);
  std::iota(order.begin(), order.end(), 0);
  std::swap(order[axis.front()], order.back());
  Node& swap = rewrite.Before("Transpose", {rewrite.input(0)});
  swap.SetInts("perm", order);
  node.set_input(0, swap.output());
  node.SetInt("axis", rank - 1);
  rewrite.After("Transpose").SetInts("perm", order);
  return absl::OkStatus();
}

//   Shape<start, end>(x)  ->  Slice(Shape(x), start, end)
absl::Status WholeShape(Rewrite& rewrite) {
  Node& node = rewrite.node();
  if (node.Int("start", 0) == 0 && node.attribute("end") == nullptr) return absl::OkStatus();
  rewrite.After("Slice", {rewrite.Constant("start", std::array{node.Int("start", 0)}),
                          rewrite.Constant("end", std::array{node.Int("end", INT64_MAX)})});
  node.attributes().clear();
  return absl::OkStatus();
}

// Scale and bias went from one for each group to one for each channel.
absl::Status GroupNormalizationUp(Rewrite& rewrite) {
  const std::optional<int64_t> channels = rewrite.types().Dim(rewrite.input(0), 1);
  const int64_t groups = rewrite.node().Int("num_groups", 0);
  if (!channels || groups <= 0 || *channels < groups || *channels > (1 << 20)) {
    return rewrite.Refuse("its number of channels is not known");
  }
  std::vector<int64_t> group_of(*channels);
  for (int64_t i = 0; i < *channels; ++i) group_of[i] = i / (*channels / groups);
  Value* indices = rewrite.Constant("groups", group_of);
  for (const size_t i : {1, 2}) {
    rewrite.node().set_input(i, rewrite.Before("Gather", {rewrite.input(i), indices}).output());
  }
  return absl::OkStatus();
}

constexpr auto kRules = std::to_array<OpsetRule>({
    {11, "ArgMax ArgMin Compress Concat Flatten Hardmax LogSoftmax Softmax Split", nullptr,
     PositiveAxis},
    {11, "OneHot", OneHotUp, OneHotDown},
    {11,
     "ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean ReduceMin ReduceProd "
     "ReduceSum ReduceSumSquare Squeeze Unsqueeze",
     nullptr, PositiveAxes},
    {11, "Scan", nullptr, PositiveScanAxes},
    {11, "Slice", nullptr, PositiveSliceAxes},
    {11, "TopK", nullptr, PositiveOrLastAxis},
    {13, "Hardmax LogSoftmax Softmax", SoftmaxUp, SoftmaxDown},
    {15, "Shape", nullptr, WholeShape},
    {21, "GroupNormalization", GroupNormalizationUp, Incompatible},
});

}  // namespace

std::span<const OpsetRule> AxisRules() { return kRules; }

}  // namespace onnxmill
