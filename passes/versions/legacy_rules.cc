// What the first opsets did differently, above all broadcasting.

#include <algorithm>
#include <array>

#include "engine/analysis/parameters.h"
#include "passes/versions/opset_rules.h"

namespace onnxmill {
namespace {

absl::Status ConcatWithAxis(Crossing& c) {
  c.node().SetInt("axis", c.node().Int("axis", 1));
  return absl::OkStatus();
}

absl::Status CastToNumber(Crossing& c) {
  onnx::TensorProto::DataType type{};
  if (!onnx::TensorProto::DataType_Parse(c.node().String("to", ""), &type)) {
    return Refuse("its target is not a type");
  }
  c.node().SetInt("to", type);
  return absl::OkStatus();
}

// The defaults gained digits.
absl::Status SeluWithOldDefaults(Crossing& c) {
  Node& node = c.node();
  node.SetFloat("alpha", node.Float("alpha", 1.6732F));
  node.SetFloat("gamma", node.Float("gamma", 1.0507F));
  return absl::OkStatus();
}

// Lines the second input up with the first from `axis` on, now that both are aligned at the end.
absl::Status AlignAt(Crossing& c, int64_t axis) {
  ABSL_ASSIGN_OR_RETURN(const int64_t rank, c.Rank(0));
  ABSL_ASSIGN_OR_RETURN(const int64_t own_rank, c.Rank(1));
  const int64_t missing = rank - own_rank - (axis < 0 ? axis + rank : axis);
  if (own_rank == 0 || missing <= 0) return absl::OkStatus();
  if (missing > rank) return Refuse("its axis is out of range");
  const Ints axes = AxesFrom(own_rank, own_rank + missing);
  c.node().set_input(1, c.Op("Unsqueeze", {c.input(1)}, {{"axes", axes}}));
  return absl::OkStatus();
}

absl::Status BroadcastAsNumpy(Crossing& c) {
  Node& node = c.node();
  if (node.Int("broadcast", 0) != 0 && node.attribute("axis") != nullptr) {
    ABSL_RETURN_IF_ERROR(AlignAt(c, node.Int("axis", 0)));
  }
  node.RemoveAttribute("broadcast");
  node.RemoveAttribute("axis");
  return absl::OkStatus();
}

// A vector of slopes had one for each channel.
absl::Status PReluPerChannel(Crossing& c) {
  ABSL_ASSIGN_OR_RETURN(const int64_t rank, c.Rank(1));
  if (rank != 1 || c.facts(c.input(1)).size(0) == 1) return absl::OkStatus();
  return AlignAt(c, 1);
}

// Exporters of the time wrote is_test=0 only for training, which later runtimes cannot be told.
absl::Status WithoutIsTest(Crossing& c) {
  if (c.node().Int("is_test", 1) == 0) return Refuse("it is in training mode");
  c.node().RemoveAttribute("is_test");
  return absl::OkStatus();
}

absl::Status WithoutOutputSequence(Crossing& c) {
  c.node().RemoveAttribute("output_sequence");
  return absl::OkStatus();
}

// With spatial=0 it has statistics for each position, and is written out.
absl::Status WithoutSpatial(Crossing& c) {
  if (c.node().Int("spatial", 1) != 0 || c.facts(c.input(0)).rank() == 2) {
    c.node().RemoveAttribute("spatial");
    return absl::OkStatus();
  }
  if (c.node().outputs().size() > 1) return Refuse("it is in training mode");
  if (c.facts(c.input(1)).rank() == 1) {
    return Refuse("it has statistics for each position, but in a flat list");
  }
  ABSL_ASSIGN_OR_RETURN(Value * epsilon, c.Scalar("epsilon", c.node().Float("epsilon", 1e-5F)));
  Value* factor = c.Op("Div", {c.input(1), c.Op("Sqrt", {c.Op("Add", {c.input(4), epsilon})})});
  c.Become("Add", {c.Op("Mul", {c.Op("Sub", {c.input(0), c.input(3)}), factor}), c.input(2)});
  return absl::OkStatus();
}

bool HaveSameShape(const Crossing& c, const Value* a, const Value* b) {
  return a == b || (c.facts(a).dims && c.facts(a).dims == c.facts(b).dims);
}

absl::Status WithoutBroadcasting(Crossing& c) {
  for (const Value* other : c.node().inputs()) {
    if (!HaveSameShape(c, c.input(0), other)) {
      return Refuse("it may broadcast");
    }
  }
  return absl::OkStatus();
}

// Before opset 9, only an initializer can hold anything but floats.
absl::Status ConstantToInitializer(Crossing& c) {
  Node& node = c.node();
  Value& value = *node.optional_output(0);
  const std::optional<Tensor> tensor = value.constant();
  if (!tensor || tensor->type() == DataType::kFloat) return absl::OkStatus();
  Graph& graph = node.graph();
  if (!graph.takes_initializers()) {
    return Refuse("only an initializer can hold its type, and there can be none here");
  }
  graph.RemoveNode(node);
  graph.SetInitializer(value, *tensor);
  return absl::OkStatus();
}

absl::Status ScatterToElements(Crossing& c) {
  c.node().header().set_op_type("ScatterElements");
  return absl::OkStatus();
}

absl::Status ElementsToScatter(Crossing& c) {
  c.node().header().set_op_type("Scatter");
  return absl::OkStatus();
}

absl::Status SplitWithOneInput(Crossing& c) {
  return c.input(1) != nullptr ? Incompatible(c) : absl::OkStatus();
}

absl::Status WithEqualBranches(Crossing& c) {
  const std::vector<Graph*> branches = c.node().subgraphs();
  const auto has_same_shape = [&](const Value* a, const Value* b) {
    return HaveSameShape(c, a, b);
  };
  if (branches.size() == 2 &&
      std::ranges::equal(branches[0]->outputs(), branches[1]->outputs(), has_same_shape)) {
    return absl::OkStatus();
  }
  return Refuse("its branches may give different shapes");
}

constexpr auto kLegacyRules = std::to_array<OpsetRule>({
    {2, "GlobalLpPool LpPool Pad", Incompatible, nullptr},
    {2, "Split", SplitWithOneInput, nullptr},
    {4, "Concat", ConcatWithAxis, nullptr},
    {6, "Cast", CastToNumber, nullptr},
    {6, "Selu", SeluWithOldDefaults, nullptr},
    {6, "Tile", Incompatible, nullptr},
    {7, "Add And Div Equal Gemm Greater Less Mul Or Pow Sub Xor", BroadcastAsNumpy, nullptr},
    {7, "BatchNormalization Dropout", WithoutIsTest, nullptr},
    {7, "GRU LSTM RNN", WithoutOutputSequence, nullptr},
    {7, "PRelu", PReluPerChannel, nullptr},
    {8, "Max Mean Min Sum", nullptr, WithoutBroadcasting},
    {9, "BatchNormalization", WithoutSpatial, nullptr},
    {9, "Constant", nullptr, ConstantToInitializer},
    {9, "Scan", Incompatible, Incompatible},  // It lost its batch axis.
    {10, "ThresholdedRelu", BecameStandard, nullptr},
    {11, "If", nullptr, WithEqualBranches},
    {11, "Scatter", ScatterToElements, nullptr},
    {11, "ScatterElements", nullptr, ElementsToScatter},
});

}  // namespace

std::span<const OpsetRule> LegacyRules() { return kLegacyRules; }

}  // namespace onnxmill
