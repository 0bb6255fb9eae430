// Attributes that became inputs, and inputs and attribute values that are new.

#include <algorithm>
#include <array>
#include <cfloat>
#include <utility>
#include <vector>

#include "passes/versions/opset_rules.h"

namespace onnxmill {
namespace {

void IntsToInput(Crossing& c, std::string_view name, size_t index) {
  Node& node = c.node();
  if (node.attribute(name) != nullptr) {
    node.set_input(index, c.Constant(name, node.Ints(name)));
  }
  node.RemoveAttribute(name);
}

absl::Status IntsToAttribute(Crossing& c, size_t index, std::string_view name) {
  if (c.input(index) == nullptr) return absl::OkStatus();
  ABSL_ASSIGN_OR_RETURN(const Ints values, c.ConstantInts(index, name));
  c.node().SetInts(name, values);
  c.node().set_input(index, nullptr);
  return absl::OkStatus();
}

absl::Status FloatToInput(Crossing& c, std::string_view name, size_t index) {
  Node& node = c.node();
  if (node.attribute(name) == nullptr) return absl::OkStatus();
  ABSL_ASSIGN_OR_RETURN(Value * scalar, c.Scalar(name, node.Float(name, 0)));
  node.set_input(index, scalar);
  node.RemoveAttribute(name);
  return absl::OkStatus();
}

absl::Status FloatToAttribute(Crossing& c, size_t index, std::string_view name) {
  if (c.input(index) == nullptr) return absl::OkStatus();
  ABSL_ASSIGN_OR_RETURN(const Floats values, c.ConstantFloats(index, name));
  if (values.size() != 1) return Refuse("its ", name, " is not a scalar");
  c.node().SetFloat(name, values.front());
  c.node().set_input(index, nullptr);
  return absl::OkStatus();
}

absl::Status ReshapeUp(Crossing& c) {
  IntsToInput(c, "shape", 1);
  return absl::OkStatus();
}

absl::Status SliceUp(Crossing& c) {
  IntsToInput(c, "starts", 1);
  IntsToInput(c, "ends", 2);
  IntsToInput(c, "axes", 3);
  return absl::OkStatus();
}

absl::Status SliceDown(Crossing& c) {
  if (c.input(4) != nullptr) {
    ABSL_ASSIGN_OR_RETURN(const Ints steps, c.ConstantInts(4, "steps"));
    if (std::ranges::count(steps, 1) != std::ssize(steps)) {
      return Refuse("it has steps other than 1");
    }
    c.node().set_input(4, nullptr);
  }
  ABSL_RETURN_IF_ERROR(IntsToAttribute(c, 1, "starts"));
  ABSL_RETURN_IF_ERROR(IntsToAttribute(c, 2, "ends"));
  return IntsToAttribute(c, 3, "axes");
}

absl::Status TopKUp(Crossing& c) {
  Node& node = c.node();
  node.set_input(1, c.Constant("k", std::array{node.Int("k", 0)}));
  node.RemoveAttribute("k");
  return absl::OkStatus();
}

absl::Status TopKDown(Crossing& c) {
  ABSL_ASSIGN_OR_RETURN(const Ints k, c.ConstantInts(1, "k"));
  if (k.size() != 1) return Refuse("its k is not one number");
  c.node().SetInt("k", k.front());
  c.node().KeepInputs(1);
  return absl::OkStatus();
}

absl::Status ClipUp(Crossing& c) {
  ABSL_RETURN_IF_ERROR(FloatToInput(c, "min", 1));
  return FloatToInput(c, "max", 2);
}

absl::Status ClipDown(Crossing& c) {
  ABSL_RETURN_IF_ERROR(FloatToAttribute(c, 1, "min"));
  ABSL_RETURN_IF_ERROR(FloatToAttribute(c, 2, "max"));
  const Node& node = c.node();
  const bool is_crossed = node.Float("min", -FLT_MAX) > node.Float("max", FLT_MAX);
  return is_crossed ? Refuse("its min is above its max") : absl::OkStatus();
}

absl::Status PadUp(Crossing& c) {
  IntsToInput(c, "pads", 1);
  if (c.node().Float("value", 0) == 0) c.node().RemoveAttribute("value");
  return FloatToInput(c, "value", 2);
}

absl::Status PadDown(Crossing& c) {
  ABSL_RETURN_IF_ERROR(IntsToAttribute(c, 1, "pads"));
  return FloatToAttribute(c, 2, "value");
}

absl::Status PadWithoutWrap(Crossing& c) {
  return c.node().String("mode", "") == "wrap" ? Refuse("its mode is wrap") : absl::OkStatus();
}

absl::Status GemmWithBias(Crossing& c) {
  if (c.input(2) != nullptr) return absl::OkStatus();
  ABSL_ASSIGN_OR_RETURN(Value * zero, c.Scalar("bias", 0));
  c.node().set_input(2, zero);
  return absl::OkStatus();
}

// Before opset 12, a Dropout never drops, and after it only in training mode.
absl::Status DropoutUp(Crossing& c) {
  Node& node = c.node();
  if (node.attribute("ratio") != nullptr) {
    node.set_input(1,
                   c.Constant("ratio", Tensor::OfFloats(std::array{node.Float("ratio", 0)}, {})));
  }
  node.RemoveAttribute("ratio");
  return c.KeepOutputs(1);
}

absl::Status DropoutDown(Crossing& c) {
  if (c.input(2) != nullptr) {
    ABSL_ASSIGN_OR_RETURN(const Ints training, c.ConstantInts(2, "training_mode"));
    if (training != Ints{0}) return Refuse("it is in training mode");
  }
  if (c.reader().FloatsOf(c.input(1))) ABSL_RETURN_IF_ERROR(FloatToAttribute(c, 1, "ratio"));
  c.node().KeepInputs(1);
  c.node().RemoveAttribute("seed");
  return c.KeepOutputs(1);
}

absl::Status ConstantAsTensor(Crossing& c) {
  c.node().UseTensorAttribute();
  return absl::OkStatus();
}

// For a reduction, no axes and empty axes are the same.
absl::Status AxesUp(Crossing& c) {
  if (c.node().Ints("axes").empty() && !c.node().is("Unsqueeze")) {
    c.node().RemoveAttribute("axes");
  }
  IntsToInput(c, "axes", 1);
  return absl::OkStatus();
}

absl::Status ReductionDown(Crossing& c) {
  if (c.IsEmpty(1)) {
    c.node().KeepInputs(1);
    return absl::OkStatus();
  }
  c.node().RemoveAttribute("noop_with_empty_axes");
  return IntsToAttribute(c, 1, "axes");
}

absl::Status AxesDown(Crossing& c) {
  if (c.input(1) != nullptr && c.IsEmpty(1)) {
    return Refuse("its axes are empty");
  }
  return IntsToAttribute(c, 1, "axes");
}

absl::Status SplitUp(Crossing& c) {
  IntsToInput(c, "split", 1);
  return absl::OkStatus();
}

// Sizes that are known only at run time take a Slice for each part.
absl::Status SplitDown(Crossing& c) {
  if (IntsToAttribute(c, 1, "split").ok()) return absl::OkStatus();
  Value* axis = c.Constant("axis", Ints{c.node().Int("axis", 0)});
  Value* start = c.Constant("start", Ints{0});
  std::vector<Value*> parts;
  for (int64_t i = 0; i < std::ssize(c.node().outputs()); ++i) {
    Value* end = c.Op("Add", {start, c.Op("Gather", {c.input(1), c.Constant("part", Ints{i})})});
    parts.push_back(c.Op("Slice", {c.input(0), std::exchange(start, end), end, axis}));
  }
  c.ForwardAll(parts);
  return absl::OkStatus();
}

absl::Status SplitWithCount(Crossing& c) {
  Node& node = c.node();
  if (c.input(1) == nullptr) node.SetInt("num_outputs", std::ssize(node.outputs()));
  return absl::OkStatus();
}

// With num_outputs the last part may be shorter; without, the parts have to be equal.
absl::Status SplitWithoutCount(Crossing& c) {
  Node& node = c.node();
  if (node.attribute("num_outputs") == nullptr) return absl::OkStatus();
  node.RemoveAttribute("num_outputs");
  const std::optional<int64_t> size = c.facts(c.input(0)).size(node.Int("axis", 0));
  const int64_t count = std::ssize(node.outputs());
  if (!size) {
    const auto number = [&](int64_t value) { return c.Constant("number", Ints{value}); };
    Value* whole = c.Op("Gather", {c.Op("Shape", {c.input(0)}), number(node.Int("axis", 0))});
    Value* others = number(count - 1);
    std::vector<Value*> parts(count, c.Op("Div", {c.Op("Add", {whole, others}), number(count)}));
    parts.back() = c.Op("Sub", {whole, c.Op("Mul", {parts.front(), others})});
    node.set_input(1, c.Add("Concat", parts, 1, {{"axis", 0}}).output());
    return absl::OkStatus();
  }
  if (*size % count == 0) return absl::OkStatus();
  Ints parts(count, (*size / count) + 1);
  parts.back() = *size - (parts.front() * (count - 1));
  node.set_input(1, c.Constant("split", parts));
  return absl::OkStatus();
}

// The default axis changed too, from 1 to -2.
absl::Status DftUp(Crossing& c) {
  Node& node = c.node();
  node.set_input(2, c.Constant("axis", Tensor::OfInts(std::array{node.Int("axis", 1)}, {})));
  node.RemoveAttribute("axis");
  return absl::OkStatus();
}

absl::Status DftDown(Crossing& c) {
  Ints axis = {-2};
  if (c.input(2) != nullptr) {
    ABSL_ASSIGN_OR_RETURN(axis, c.ConstantInts(2, "axis"));
  }
  if (axis.size() != 1) return Refuse("its axis is not a scalar");
  c.node().SetInt("axis", axis.front());
  c.node().KeepInputs(2);
  return absl::OkStatus();
}

absl::Status OneScale(Crossing& c) {
  if (c.facts(c.input(1)).rank() != 0 && c.facts(c.input(1)).size(0) != 1) {
    return Refuse("it may have a scale for each channel");
  }
  c.node().RemoveAttribute("axis");
  return absl::OkStatus();
}

absl::Status WithoutMinOrMax(Crossing& c) {
  const std::string_view reduction = c.node().String("reduction", "");
  if (reduction != "min" && reduction != "max") return absl::OkStatus();
  return Refuse("its reduction is ", reduction);
}

absl::Status OnlyFirstOutput(Crossing& c) { return c.KeepOutputs(1); }

// More outputs than one mean training before opset 14, and an attribute says so after.
absl::Status InferenceOnly(Crossing& c) {
  return c.node().outputs().size() > 1 ? Refuse("it is in training mode") : absl::OkStatus();
}

constexpr auto kOperandRules = std::to_array<OpsetRule>({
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

std::span<const OpsetRule> OperandRules() { return kOperandRules; }

}  // namespace onnxmill
