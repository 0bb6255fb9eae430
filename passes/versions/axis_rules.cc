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
absl::Status CountFromFront(Crossing& c, Ints& axes, int64_t added = 0) {
  if (!HasNegative(axes)) return absl::OkStatus();
  ABSL_ASSIGN_OR_RETURN(const int64_t rank, c.Rank());
  for (int64_t& axis : axes) axis += axis < 0 ? rank + added : 0;
  return absl::OkStatus();
}

absl::Status PositiveAxis(Crossing& c) {
  Ints axis = {c.node().Int("axis", 0)};
  if (axis.front() >= 0) return absl::OkStatus();
  ABSL_RETURN_IF_ERROR(CountFromFront(c, axis));
  c.node().SetInt("axis", axis.front());
  return absl::OkStatus();
}

// -1 was TopK's default all along.
absl::Status PositiveOrLastAxis(Crossing& c) {
  return c.node().Int("axis", -1) == -1 ? absl::OkStatus() : PositiveAxis(c);
}

absl::Status PositiveAxes(Crossing& c) {
  Node& node = c.node();
  Ints axes = node.Ints("axes");
  if (axes.empty()) return absl::OkStatus();
  ABSL_RETURN_IF_ERROR(CountFromFront(c, axes, node.is("Unsqueeze") ? std::ssize(axes) : 0));
  std::ranges::sort(axes);
  node.SetInts("axes", axes);
  return absl::OkStatus();
}

absl::Status PositiveSliceAxes(Crossing& c) {
  if (c.input(3) == nullptr) return absl::OkStatus();
  ABSL_ASSIGN_OR_RETURN(Ints axes, c.ConstantInts(3, "axes"));
  if (!HasNegative(axes)) return absl::OkStatus();
  if (c.facts(c.input(3)).type != DataType::kInt64) {
    return Refuse("it has negative axes of int32");
  }
  ABSL_RETURN_IF_ERROR(CountFromFront(c, axes));
  c.node().set_input(3, c.Constant("axes", axes));
  return absl::OkStatus();
}

absl::Status PositiveScanAxes(Crossing& c) {
  const Node& node = c.node();
  const bool is_negative =
      HasNegative(node.Ints("scan_input_axes")) || HasNegative(node.Ints("scan_output_axes"));
  return is_negative ? Refuse("it has negative axes") : absl::OkStatus();
}

absl::Status OneHotDown(Crossing& c) {
  Ints axis = {c.node().Int("axis", -1)};
  if (axis.front() < -1) {
    ABSL_RETURN_IF_ERROR(CountFromFront(c, axis, 1));
    c.node().SetInt("axis", axis.front());
  }
  return absl::OkStatus();
}

bool IsLastAxis(const Crossing& c, int64_t axis) {
  return axis == -1 || c.facts(c.input(0)).rank() == axis + 1;
}

// Without allowzero, a 0 in a Reshape's target copies a size, which is wrong for an empty result of
// `dims`. So a 0 goes in as -1, and any further one as a 1 that is expanded to 0 afterwards.
void TakeZerosAsSizes(Crossing& c, Node& reshape, const std::optional<Dims>& dims) {
  Value* shape = reshape.inputs()[1];
  const auto may_be_zero = [](Dim dim) { return !dim.is_positive_number(); };
  const int64_t doubts = dims ? std::ranges::count_if(*dims, may_be_zero) : kMaxDims;
  if (doubts == 0) return;
  if (doubts == 1) {
    Ints target;
    for (const Dim dim : *dims) target.push_back(may_be_zero(dim) ? -1 : *dim.number());
    reshape.set_input(1, c.Constant("shape", target));
    c.Release({shape});
    return;
  }
  Value* least = c.Op("ArgMin", {c.Op("Cast", {shape}, {{"to", DataType::kFloat}})});
  Value* positive = c.Op("Max", {shape, c.Constant("one", Ints{1})});
  reshape.set_input(1, c.Op("ScatterElements", {positive, least, c.Constant("rest", Ints{-1})}));
  NodeBuilder(c.analysis(), reshape).Then("reshaped", "Expand", {shape});
}

// It worked on everything from `axis` on, and now works on that axis alone.
//
//   Softmax(x)  ->  Reshape(Softmax(Flatten(x)), Shape(x))
absl::Status SoftmaxUp(Crossing& c) {
  Node& node = c.node();
  const int64_t axis = node.Int("axis", 1);
  if (IsLastAxis(c, axis)) {
    node.SetInt("axis", axis);
    return absl::OkStatus();
  }
  const std::optional<Dims> dims = c.facts(c.input(0)).dims;
  Value* shape = c.Op("Shape", {c.input(0)});
  node.set_input(0, c.Op("Flatten", {c.input(0)}, {{"axis", axis}}));
  node.SetInt("axis", -1);
  Node& reshape = c.Then(node.op_type(), "Reshape", {shape});
  if (c.conversion().target >= 14) {
    reshape.SetInt("allowzero", 1);
  } else {
    TakeZerosAsSizes(c, reshape, dims);
  }
  return absl::OkStatus();
}

//   Softmax(x)  ->  Transpose(Softmax(Transpose(x))), with the axis swapped to the end and back
absl::Status SoftmaxDown(Crossing& c) {
  Node& node = c.node();
  Ints axis = {node.Int("axis", -1)};
  if (IsLastAxis(c, axis.front())) {
    node.SetInt("axis", axis.front());
    return absl::OkStatus();
  }
  ABSL_ASSIGN_OR_RETURN(const int64_t rank, c.Rank());
  ABSL_RETURN_IF_ERROR(CountFromFront(c, axis));
  if (axis.front() < 0 || axis.front() >= rank) return Refuse("its axis is out of range");
  Ints order(rank);
  std::iota(order.begin(), order.end(), 0);
  std::swap(order[axis.front()], order.back());
  node.set_input(0, c.Op("Transpose", {c.input(0)}, {{"perm", order}}));
  node.SetInt("axis", rank - 1);
  c.Then(node.op_type(), "Transpose", {}, {{"perm", order}});
  return absl::OkStatus();
}

//   Shape<start, end>(x)  ->  Slice(Shape(x), start, end)
absl::Status WholeShape(Crossing& c) {
  Node& node = c.node();
  if (node.Int("start", 0) == 0 && node.attribute("end") == nullptr) return absl::OkStatus();
  Value* start = c.Constant("start", std::array{node.Int("start", 0)});
  Value* end = c.Constant("end", std::array{node.Int("end", INT64_MAX)});
  node.attributes().clear();
  c.Then("shape", "Slice", {start, end});
  return absl::OkStatus();
}

// Scale and bias went from one for each group to one for each channel.
absl::Status GroupNormalizationUp(Crossing& c) {
  const std::optional<int64_t> channels = c.facts(c.input(0)).size(1);
  const int64_t groups = c.node().Int("num_groups", 0);
  if (!channels || groups <= 0 || *channels < groups || *channels > (1 << 20)) {
    return Refuse("its number of channels is not known");
  }
  Ints group_of(*channels);
  for (int64_t i = 0; i < *channels; ++i) group_of[i] = i / (*channels / groups);
  Value* indices = c.Constant("groups", group_of);
  for (const size_t i : {1, 2}) {
    c.node().set_input(i, c.Op("Gather", {c.input(i), indices}));
  }
  return absl::OkStatus();
}

constexpr auto kAxisRules = std::to_array<OpsetRule>({
    {11, "ArgMax ArgMin Compress Concat Flatten Hardmax LogSoftmax Softmax Split", nullptr,
     PositiveAxis},
    {11, "OneHot", nullptr, OneHotDown},
    {11,
     "ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean ReduceMin ReduceProd "
     "ReduceSum ReduceSumSquare Squeeze Unsqueeze",
     nullptr, PositiveAxes},
    {11, "Scan", nullptr, PositiveScanAxes},
    {11, "Slice", nullptr, PositiveSliceAxes},
    {11, "TopK", nullptr, PositiveOrLastAxis},
    {13, "Hardmax LogSoftmax Softmax", SoftmaxUp, SoftmaxDown},
    {15, "Shape", nullptr, WholeShape},
    {21, "GroupNormalization", GroupNormalizationUp, WrittenOut},
});

}  // namespace

std::span<const OpsetRule> AxisRules() { return kAxisRules; }

}  // namespace onnxmill
