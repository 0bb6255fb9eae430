// The experimental operators that ONNX withdrew and ONNX Runtime still runs, written out.

#include <algorithm>
#include <array>

#include "passes/versions/opset_rules.h"

namespace onnxmill {
namespace {

absl::StatusOr<Value*> NumberNamed(Crossing& c, std::string_view name, float otherwise) {
  return c.Scalar(name, c.node().Float(name, otherwise));
}

absl::Status AffineUp(Crossing& c) {
  ABSL_ASSIGN_OR_RETURN(Value * alpha, NumberNamed(c, "alpha", 1));
  ABSL_ASSIGN_OR_RETURN(Value * beta, NumberNamed(c, "beta", 0));
  c.Become("Add", {c.Op("Mul", {c.input(0), alpha}), beta});
  return absl::OkStatus();
}

// The bias has a number for each channel of an NCHW image.
absl::Status ScaleUp(Crossing& c) {
  ABSL_ASSIGN_OR_RETURN(Value * scale, NumberNamed(c, "scale", 1));
  const Attribute* bias = c.node().attribute("bias");
  if (bias == nullptr || bias->proto.floats().empty()) {
    c.Become("Mul", {c.input(0), scale});
    return absl::OkStatus();
  }
  const Tensor shifts =
      Tensor::OfFloats(bias->proto.floats(), Ints{bias->proto.floats_size(), 1, 1});
  Value* shift = c.Constant("bias", shifts);
  if (const DataType type = scale->constant()->type(); type != DataType::kFloat) {
    shift = c.Op("Cast", {shift}, {{"to", type}});
  }
  c.Become("Add", {c.Op("Mul", {c.input(0), scale}), shift});
  return absl::OkStatus();
}

//   alpha * f(beta * x)
absl::Status ScaledActivationUp(Crossing& c) {
  ABSL_ASSIGN_OR_RETURN(Value * alpha, NumberNamed(c, "alpha", 1));
  ABSL_ASSIGN_OR_RETURN(Value * beta, NumberNamed(c, "beta", 1));
  Value* bent =
      c.Op(c.node().is("ScaledTanh") ? "Tanh" : "Softplus", {c.Op("Mul", {c.input(0), beta})});
  c.Become("Mul", {bent, alpha});
  return absl::OkStatus();
}

// The borders are left, top, right and bottom. A height and a width in `scale` overrule the last
// two.
absl::Status CropUp(Crossing& c) {
  const Ints border = c.node().Ints("border");
  const Ints size = c.node().Ints("scale");
  const auto is_size = [](int64_t it) { return it >= 0 && it <= INT32_MAX; };
  if (border.size() != 4 || (!size.empty() && size.size() != 2) ||
      !std::ranges::all_of(border, is_size) || !std::ranges::all_of(size, is_size)) {
    return Refuse("it needs four borders, and a scale of two sizes or none");
  }
  const auto before = [](int64_t margin) { return margin == 0 ? INT64_MAX : -margin; };
  const Ints ends = size.empty() ? Ints{before(border[3]), before(border[2])}
                                 : Ints{border[1] + size[0], border[0] + size[1]};
  c.Become("Slice", {c.input(0), c.Constant("starts", Ints{border[1], border[0]}),
                     c.Constant("ends", ends), c.Constant("axes", Ints{2, 3})});
  return absl::OkStatus();
}

absl::Status DynamicSliceUp(Crossing& c) {
  c.node().header().set_op_type("Slice");
  return absl::OkStatus();
}

absl::Status MeanVarianceNormalizationUp(Crossing& c) {
  const Ints axes = c.node().Int("across_channels", 0) == 1 ? Ints{0, 1, 2, 3} : Ints{0, 2, 3};
  if (c.node().Int("normalize_variance", 1) == 1) {
    c.Become("MeanVarianceNormalization", {c.input(0)}, {{"axes", axes}});
  } else {
    c.Become("Sub", {c.input(0), c.Op("ReduceMean", {c.input(0)}, {{"axes", axes}})});
  }
  return absl::OkStatus();
}

absl::Status NeverRun(Crossing& /*c*/) {
  return Refuse("the operator was experimental, and ended there");
}

constexpr auto kWithdrawnOperatorRules = std::to_array<OpsetRule>({
    {9, "MeanVarianceNormalization", MeanVarianceNormalizationUp, nullptr},
    {10, "Affine", AffineUp, nullptr},
    {10, "ConstantFill GRUUnit GivenTensorFill", NeverRun, nullptr},
    {10, "Crop", CropUp, nullptr},
    {10, "DynamicSlice", DynamicSliceUp, nullptr},
    {10, "ImageScaler Scale", ScaleUp, nullptr},
    {10, "ParametricSoftplus ScaledTanh", ScaledActivationUp, nullptr},
});

}  // namespace

std::span<const OpsetRule> WithdrawnOperatorRules() { return kWithdrawnOperatorRules; }

}  // namespace onnxmill
