// What the first opsets did differently, above all broadcasting.

#include <algorithm>
#include <array>
#include <numeric>

#include "passes/versions/opset_rules.h"

namespace onnxmill {
namespace {

absl::Status ConcatWithAxis(Rewrite& rewrite) {
  rewrite.node().SetInt("axis", rewrite.node().Int("axis", 1));
  return absl::OkStatus();
}

absl::Status CastToNumber(Rewrite& rewrite) {
  onnx::TensorProto::DataType type{};
  if (!onnx::TensorProto::DataType_Parse(rewrite.node().String("to", ""), &type)) {
    return rewrite.Refuse("its target is not a type");
  }
  rewrite.node().SetInt("to", type);
  return absl::OkStatus();
}

// The defaults gained digits.
absl::Status SeluWithOldDefaults(Rewrite& rewrite) {
  Node& node = rewrite.node();
  node.SetFloat("alpha", node.Float("alpha", 1.6732F));
  node.SetFloat("gamma", node.Float("gamma", 1.0507F));
  return absl::OkStatus();
}

// Lines the second input up with the first from `axis` on, now that both are aligned at the end.
absl::Status AlignAt(Rewrite& rewrite, int64_t axis) {
  ABSL_ASSIGN_OR_RETURN(const int64_t rank, rewrite.Rank(0));
  ABSL_ASSIGN_OR_RETURN(const int64_t own_rank, rewrite.Rank(1));
  const int64_t missing = rank - own_rank - (axis < 0 ? axis + rank : axis);
  if (own_rank == 0 || missing <= 0) return absl::OkStatus();
  if (missing > rank) return rewrite.Refuse("its axis is out of range");
  std::vector<int64_t> axes(missing);
  std::iota(axes.begin(), axes.end(), own_rank);
  Node& unsqueeze = rewrite.Before("Unsqueeze", {rewrite.input(1)});
  unsqueeze.SetInts("axes", axes);
  rewrite.node().set_input(1, unsqueeze.output());
  return absl::OkStatus();
}

absl::Status BroadcastAsNumpy(Rewrite& rewrite) {
  Node& node = rewrite.node();
  if (node.Int("broadcast", 0) != 0 && node.attribute("axis") != nullptr) {
    ABSL_RETURN_IF_ERROR(AlignAt(rewrite, node.Int("axis", 0)));
  }
  node.RemoveAttribute("broadcast");
  node.RemoveAttribute("axis");
  return absl::OkStatus();
}

// A vector of slopes had one for each channel.
absl::Status PReluPerChannel(Rewrite& rewrite) {
  ABSL_ASSIGN_OR_RETURN(const int64_t rank, rewrite.Rank(1));
  if (rank != 1 || rewrite.types().Dim(rewrite.input(1), 0) == 1) return absl::OkStatus();
  return AlignAt(rewrite, 1);
}

// Exporters of the time wrote is_test=0 only for training, which later runtimes cannot be told.
absl::Status WithoutIsTest(Rewrite& rewrite) {
  if (rewrite.node().Int("is_test", 1) == 0) return rewrite.Refuse("it is in training mode");
  rewrite.node().RemoveAttribute("is_test");
  return absl::OkStatus();
}

absl::Status WithoutOutputSequence(Rewrite& rewrite) {
  rewrite.node().RemoveAttribute("output_sequence");
  return absl::OkStatus();
}

absl::Status WithoutSpatial(Rewrite& rewrite) {
  if (rewrite.node().Int("spatial", 1) == 0) {
    return rewrite.Refuse("it has statistics for each position");
  }
  rewrite.node().RemoveAttribute("spatial");
  return absl::OkStatus();
}

bool HaveSameShape(const ValueTypes& types, const Value* a, const Value* b) {
  if (a == b) return true;
  if (types.Shape(a) == nullptr || types.Shape(b) == nullptr) return false;
  const std::string shape = FormatShape(*types.Shape(a));
  return shape == FormatShape(*types.Shape(b)) && shape.find('?') == std::string::npos;
}

absl::Status WithoutBroadcasting(Rewrite& rewrite) {
  for (const Value* other : rewrite.node().inputs()) {
    if (!HaveSameShape(rewrite.types(), rewrite.input(0), other)) {
      return rewrite.Refuse("it may broadcast");
    }
  }
  return absl::OkStatus();
}

// Before opset 9, only an initializer can hold anything but floats.
absl::Status ConstantToInitializer(Rewrite& rewrite) {
  Node& node = rewrite.node();
  Value& value = *node.optional_output(0);
  const std::optional<Tensor> tensor = value.constant();
  if (!tensor || tensor->type() == DataType::kFloat) return absl::OkStatus();
  Graph& graph = node.graph();
  if (graph.is_function_body() || (graph.parent() != nullptr && graph.model().ir_version() < 4)) {
    return rewrite.Refuse("only an initializer can hold its type, and there can be none here");
  }
  graph.RemoveNode(node);
  graph.SetInitializer(value, *tensor);
  return absl::OkStatus();
}

absl::Status ScatterToElements(Rewrite& rewrite) {
  rewrite.node().header().set_op_type("ScatterElements");
  return absl::OkStatus();
}

absl::Status ElementsToScatter(Rewrite& rewrite) {
  rewrite.node().header().set_op_type("Scatter");
  return absl::OkStatus();
}

absl::Status SplitWithOneInput(Rewrite& rewrite) {
  return rewrite.input(1) != nullptr ? Incompatible(rewrite) : absl::OkStatus();
}

absl::Status Withdrawn(Rewrite& rewrite) {
  return rewrite.Refuse("the operator was experimental, and ended there");
}

absl::Status WithEqualBranches(Rewrite& rewrite) {
  const std::vector<Graph*> branches = rewrite.node().subgraphs();
  const auto has_same_shape = [&](const Value* a, const Value* b) {
    return HaveSameShape(rewrite.types(), a, b);
  };
  if (branches.size() == 2 &&
      std::ranges::equal(branches[0]->outputs(), branches[1]->outputs(), has_same_shape)) {
    return absl::OkStatus();
  }
  return rewrite.Refuse("its branches may give different shapes");
}

constexpr auto kRules = std::to_array<OpsetRule>({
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
    {10,
     "Affine ConstantFill Crop DynamicSlice GRUUnit GivenTensorFill ImageScaler ParametricSoftplus "
     "Scale ScaledTanh",
     Withdrawn, nullptr},
    {10, "ThresholdedRelu", BecameStandard, nullptr},
    {11, "If", nullptr, WithEqualBranches},
    {11, "Scatter", ScatterToElements, nullptr},
    {11, "ScatterElements", nullptr, ElementsToScatter},
});

}  // namespace

std::span<const OpsetRule> LegacyRules() { return kRules; }

}  // namespace onnxmill
