// Attributes that became inputs, and inputs and attribute values that are new.

#include <algorithm>
#include <array>
#include <cfloat>

#include "passes/versions/opset_rules.h"

namespace onnxmill {
namespace {

void IntsToInput(Rewrite& rewrite, std::string_view name, size_t index) {
  Node& node = rewrite.node();
  if (node.attribute(name) != nullptr) {
    node.set_input(index, rewrite.Constant(name, node.Ints(name)));
  }
  node.RemoveAttribute(name);
}

absl::Status IntsToAttribute(Rewrite& rewrite, size_t index, std::string_view name) {
  if (rewrite.input(index) == nullptr) return absl::OkStatus();
  ABSL_ASSIGN_OR_RETURN(const std::vector<int64_t> values, rewrite.Ints(index, name));
  rewrite.node().SetInts(name, values);
  rewrite.SetInput(index, nullptr);
  return absl::OkStatus();
}

absl::Status FloatToInput(Rewrite& rewrite, std::string_view name, size_t index) {
  Node& node = rewrite.node();
  if (node.attribute(name) == nullptr) return absl::OkStatus();
  ABSL_ASSIGN_OR_RETURN(Value * scalar, rewrite.Scalar(name, node.Float(name, 0)));
  node.set_input(index, scalar);
  node.RemoveAttribute(name);
  return absl::OkStatus();
}

absl::Status FloatToAttribute(Rewrite& rewrite, size_t index, std::string_view name) {
  if (rewrite.input(index) == nullptr) return absl::OkStatus();
  ABSL_ASSIGN_OR_RETURN(const std::vector<float> values, rewrite.Floats(index, name));
  if (values.size() != 1) return rewrite.Refuse("its ", name, " is not a scalar");
  rewrite.node().SetFloat(name, values.front());
  rewrite.SetInput(index, nullptr);
  return absl::OkStatus();
}

absl::Status ReshapeUp(Rewrite& rewrite) {
  IntsToInput(rewrite, "shape", 1);
  return absl::OkStatus();
}

absl::Status ReshapeWithoutAllowZero(Rewrite& rewrite) {
  if (rewrite.node().Int("allowzero", 0) == 0) return absl::OkStatus();
  ABSL_ASSIGN_OR_RETURN(const std::vector<int64_t> shape,
                        rewrite.Ints(1, "shape, with allowzero,"));
  if (std::ranges::count(shape, 0) == 0) rewrite.node().RemoveAttribute("allowzero");
  return absl::OkStatus();
}

absl::Status SliceUp(Rewrite& rewrite) {
  IntsToInput(rewrite, "starts", 1);
  IntsToInput(rewrite, "ends", 2);
  IntsToInput(rewrite, "axes", 3);
  return absl::OkStatus();
}

absl::Status SliceDown(Rewrite& rewrite) {
  if (rewrite.input(4) != nullptr) {
    ABSL_ASSIGN_OR_RETURN(const std::vector<int64_t> steps, rewrite.Ints(4, "steps"));
    if (std::ranges::count(steps, 1) != std::ssize(steps)) {
      return rewrite.Refuse("it has steps other than 1");
    }
    rewrite.SetInput(4, nullptr);
  }
  ABSL_RETURN_IF_ERROR(IntsToAttribute(rewrite, 1, "starts"));
  ABSL_RETURN_IF_ERROR(IntsToAttribute(rewrite, 2, "ends"));
  return IntsToAttribute(rewrite, 3, "axes");
}

absl::Status TopKUp(Rewrite& rewrite) {
  Node& node = rewrite.node();
  node.set_input(1, rewrite.Constant("k", std::array{node.Int("k", 0)}));
  node.RemoveAttribute("k");
  return absl::OkStatus();
}

absl::Status TopKDown(Rewrite& rewrite) {
  ABSL_ASSIGN_OR_RETURN(const std::vector<int64_t> k, rewrite.Ints(1, "k"));
  if (k.size() != 1) return rewrite.Refuse("its k is not one number");
  rewrite.node().SetInt("k", k.front());
  rewrite.KeepInputs(1);
  return absl::OkStatus();
}

absl::Status ClipUp(Rewrite& rewrite) {
  ABSL_RETURN_IF_ERROR(FloatToInput(rewrite, "min", 1));
  return FloatToInput(rewrite, "max", 2);
}

absl::Status ClipDown(Rewrite& rewrite) {
  ABSL_RETURN_IF_ERROR(FloatToAttribute(rewrite, 1, "min"));
  ABSL_RETURN_IF_ERROR(FloatToAttribute(rewrite, 2, "max"));
  const Node& node = rewrite.node();
  const bool is_crossed = node.Float("min", -FLT_MAX) > node.Float("max", FLT_MAX);
  return is_crossed ? rewrite.Refuse("its min is above its max") : absl::OkStatus();
}

absl::Status PadUp(Rewrite& rewrite) {
  IntsToInput(rewrite, "pads", 1);
  if (rewrite.node().Float("value", 0) == 0) rewrite.node().RemoveAttribute("value");
  return FloatToInput(rewrite, "value", 2);
}

absl::Status PadDown(Rewrite& rewrite) {
  ABSL_RETURN_IF_ERROR(IntsToAttribute(rewrite, 1, "pads"));
  return FloatToAttribute(rewrite, 2, "value");
}

absl::Status PadWithoutWrap(Rewrite& rewrite) {
  return rewrite.node().String("mode", "") == "wrap" ? rewrite.Refuse("its mode is wrap")
                                                     : absl::OkStatus();
}

absl::Status GemmWithBias(Rewrite& rewrite) {
  if (rewrite.input(2) != nullptr) return absl::OkStatus();
  ABSL_ASSIGN_OR_RETURN(Value * zero, rewrite.Scalar("bias", 0));
  rewrite.node().set_input(2, zero);
  return absl::OkStatus();
}

// Before opset 12, a Dropout never drops, and after it only in training mode.
absl::Status DropoutUp(Rewrite& rewrite) {
  Node& node = rewrite.node();
  if (node.attribute("ratio") != nullptr) {
    node.set_input(
        1, rewrite.Constant("ratio", Tensor::OfFloats(std::array{node.Float("ratio", 0)}, {})));
  }
  node.RemoveAttribute("ratio");
  return rewrite.KeepOutputs(1);
}

absl::Status DropoutDown(Rewrite& rewrite) {
  if (rewrite.input(2) != nullptr) {
    ABSL_ASSIGN_OR_RETURN(const std::vector<int64_t> training, rewrite.Ints(2, "training_mode"));
    if (training != std::vector<int64_t>{0}) return rewrite.Refuse("it is in training mode");
  }
  if (ConstantFloats(rewrite.input(1))) ABSL_RETURN_IF_ERROR(FloatToAttribute(rewrite, 1, "ratio"));
  rewrite.KeepInputs(1);
  rewrite.node().RemoveAttribute("seed");
  return rewrite.KeepOutputs(1);
}

absl::Status ConstantAsTensor(Rewrite& rewrite) {
  rewrite.node().UseTensorAttribute();
  return absl::OkStatus();
}

// For a reduction, no axes and empty axes are the same.
absl::Status AxesUp(Rewrite& rewrite) {
  if (rewrite.node().Ints("axes").empty() && !rewrite.node().is("Unsqueeze")) {
    rewrite.node().RemoveAttribute("axes");
  }
  IntsToInput(rewrite, "axes", 1);
  return absl::OkStatus();
}

absl::Status ReductionDown(Rewrite& rewrite) {
  if (rewrite.IsEmpty(1)) {
    rewrite.KeepInputs(1);
    return absl::OkStatus();
  }
  rewrite.node().RemoveAttribute("noop_with_empty_axes");
  return IntsToAttribute(rewrite, 1, "axes");
}

absl::Status AxesDown(Rewrite& rewrite) {
  if (rewrite.input(1) != nullptr && rewrite.IsEmpty(1)) {
    return rewrite.Refuse("its axes are empty");
  }
  return IntsToAttribute(rewrite, 1, "axes");
}

absl::Status SplitUp(Rewrite& rewrite) {
  IntsToInput(rewrite, "split", 1);
  return absl::OkStatus();
}

absl::Status SplitDown(Rewrite& rewrite) { return IntsToAttribute(rewrite, 1, "split"); }

absl::Status SplitWithCount(Rewrite& rewrite) {
  Node& node = rewrite.node();
  if (rewrite.input(1) == nullptr) node.SetInt("num_outputs", std::ssize(node.outputs()));
  return absl::OkStatus();
}

// With num_outputs the last part may be shorter; without, the parts have to be equal.
absl::Status SplitWithoutCount(Rewrite& rewrite) {
  Node& node = rewrite.node();
  if (node.attribute("num_outputs") == nullptr) return absl::OkStatus();
  node.RemoveAttribute("num_outputs");
  const std::optional<int64_t> size = rewrite.types().Dim(rewrite.input(0), node.Int("axis", 0));
  if (!size) {
    return rewrite.Refuse("the size that it splits is not known, and may not divide evenly");
  }
  const int64_t count = std::ssize(node.outputs());
  if (*size % count == 0) return absl::OkStatus();
  std::vector<int64_t> parts(count, (*size / count) + 1);
  parts.back() = *size - (parts.front() * (count - 1));
  node.set_input(1, rewrite.Constant("split", parts));
  return absl::OkStatus();
}

// The default axis changed too, from 1 to -2.
absl::Status DftUp(Rewrite& rewrite) {
  Node& node = rewrite.node();
  node.set_input(2, rewrite.Constant("axis", Tensor::OfInts(std::array{node.Int("axis", 1)}, {})));
  node.RemoveAttribute("axis");
  return absl::OkStatus();
}

absl::Status DftDown(Rewrite& rewrite) {
  std::vector<int64_t> axis = {-2};
  if (rewrite.input(2) != nullptr) {
    ABSL_ASSIGN_OR_RETURN(axis, rewrite.Ints(2, "axis"));
  }
  if (axis.size() != 1) return rewrite.Refuse("its axis is not a scalar");
  rewrite.node().SetInt("axis", axis.front());
  rewrite.KeepInputs(2);
  return absl::OkStatus();
}

absl::Status OneScale(Rewrite& rewrite) {
  if (rewrite.types().Rank(rewrite.input(1)) != 0 &&
      rewrite.types().Dim(rewrite.input(1), 0) != 1) {
    return rewrite.Refuse("it may have a scale for each channel");
  }
  rewrite.node().RemoveAttribute("axis");
  return absl::OkStatus();
}

absl::Status WithoutMinOrMax(Rewrite& rewrite) {
  const std::string_view reduction = rewrite.node().String("reduction", "");
  if (reduction != "min" && reduction != "max") return absl::OkStatus();
  return rewrite.Refuse("its reduction is ", reduction);
}

absl::Status OnlyFirstOutput(Rewrite& rewrite) { return rewrite.KeepOutputs(1); }

// More outputs than one mean training before opset 14, and an attribute says so after.
absl::Status InferenceOnly(Rewrite& rewrite) {
  return rewrite.node().outputs().size() > 1 ? rewrite.Refuse("it is in training mode")
                                             : absl::OkStatus();
}

constexpr auto kRules = std::to_array<OpsetRule>({
    {5, "Reshape", ReshapeUp, nullptr},
    {10, "Dropout", OnlyFirstOutput, OnlyFirstOutput},  // The mask became boolean.
    {10, "Slice", SliceUp, SliceDown},
    {10, "TopK", TopKUp, TopKDown},
    {11, "Clip", ClipUp, ClipDown},
    {11, "Gemm", nullptr, GemmWithBias},
    {11, "Pad", PadUp, PadDown},
    {12, "Constant", nullptr, ConstantAsTensor},
    {12, "Dropout", DropoutUp, DropoutDown},
    {13, "DequantizeLinear QuantizeLinear", nullptr, OneScale},
    {13, "ReduceSum", AxesUp, ReductionDown},
    {13, "Split", SplitUp, SplitDown},
    {13, "Squeeze Unsqueeze", AxesUp, AxesDown},
    {14, "BatchNormalization", InferenceOnly, nullptr},
    {14, "Reshape", nullptr, ReshapeWithoutAllowZero},
    {18,
     "ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean ReduceMin ReduceProd "
     "ReduceSumSquare",
     AxesUp, ReductionDown},
    {18, "ScatterElements ScatterND", nullptr, WithoutMinOrMax},
    {18, "Split", SplitWithCount, SplitWithoutCount},
    {19, "Pad", nullptr, PadWithoutWrap},
    {20, "DFT", DftUp, DftDown},
});

}  // namespace

std::span<const OpsetRule> OperandRules() { return kRules; }

}  // namespace onnxmill
