// Normalizations, and Softmax.

#include <array>
#include <limits>

#include "engine/rewrite/decomposition_rules.h"

namespace onnxmill {
namespace {

// The axes from `first` on. Without a rank, they count from the end.
absl::StatusOr<Ints> AxesToTheEnd(int64_t first, std::optional<int64_t> rank) {
  if (first < 0) first += rank.value_or(0);
  if (first >= 0 ? first >= rank.value_or(0) : first < -kMaxDims) {
    return NoRule("its axes are not known");
  }
  return AxesFrom(first, rank.value_or(0));
}

enum class Centre : bool { kZero, kMean };

// (x - mean) / sqrt(variance + epsilon), in the type of the node's scale.
absl::StatusOr<Value*> Standardized(NodeBuilder& b, const Ints& axes, Centre centre) {
  Value* x = b.input(0);
  const std::optional<DataType> type = b.facts(x).type;
  if (!type) return NoRule("the type of its input is not known");
  const DataType scale_type = b.facts(b.input(1)).type.value_or(*type);
  // Squares leave the range of 16 bits.
  const DataType wide = type == DataType::kDouble ? *type : DataType::kFloat;
  Value* epsilon = b.Constant("epsilon", *Tensor::Scalar(wide, b.node().Float("epsilon", 1e-5F)));
  if (type != wide) x = b.Op("Cast", {x}, {{"to", wide}});
  if (centre == Centre::kMean) x = b.Op("Sub", {x, b.Reduce("ReduceMean", x, axes)});
  Value* variance = b.Reduce("ReduceMean", b.Op("Mul", {x, x}), axes);
  Value* normal = b.Op("Div", {x, b.Op("Sqrt", {b.Op("Add", {variance, epsilon})})});
  return scale_type != wide ? b.Op("Cast", {normal}, {{"to", scale_type}}) : normal;
}

//   LayerNormalization:  (x - mean) / sqrt(variance + epsilon) * scale + bias
//   RMSNormalization:    x / sqrt(mean(x * x) + epsilon) * scale
absl::Status Normalization(NodeBuilder& b) {
  ABSL_ASSIGN_OR_RETURN(const Ints axes,
                        AxesToTheEnd(b.node().Int("axis", -1), b.facts(b.input(0)).rank()));
  const Centre centre = b.node().is("LayerNormalization") ? Centre::kMean : Centre::kZero;
  ABSL_ASSIGN_OR_RETURN(Value * normal, Standardized(b, axes, centre));
  if (b.input(2) == nullptr) return EndWith(b, "Mul", normal, b.input(1));
  return EndWith(b, "Add", b.Op("Mul", {normal, b.input(1)}), b.input(2));
}

// One of those two, on x + skip + bias. That sum is its fourth output.
absl::Status SkipNormalization(NodeBuilder& b) {
  if (!b.facts(b.input(0)).type) return NoRule("the type of its input is not known");
  const bool is_layer = b.node().op_type() == "SkipLayerNormalization";
  Value* sum = b.Op("Add", {b.input(0), b.input(1)});
  if (Value* bias = b.input(is_layer ? 4 : 3)) sum = b.Op("Add", {sum, bias});
  GiveOutput(b, 3, sum);
  b.Become(is_layer ? "LayerNormalization" : "RMSNormalization",
           {sum, b.input(2), is_layer ? b.input(3) : nullptr},
           {{"epsilon", b.node().Float("epsilon", 1e-12F)}});
  return is_layer && b.opset() >= 17 ? absl::OkStatus() : Normalization(b);
}

// A list with an entry for each channel, shaped to meet a tensor of `rank`.
Value* ByChannel(NodeBuilder& b, Value* list, int64_t rank) {
  Ints dims(rank - 1, 1);
  dims.front() = -1;
  return b.Op("Reshape", {list, b.Constant("channels", dims)});
}

absl::Status ScaleAndShiftChannels(NodeBuilder& b, Value* x, Value* scale, Value* shift) {
  const int64_t rank = b.facts(b.input(0)).rank().value_or(0);
  if (rank < 2) return NoRule("the rank of its input is not known");
  Value* scaled = b.Op("Mul", {x, ByChannel(b, scale, rank)});
  return EndWith(b, "Add", scaled, ByChannel(b, shift, rank));
}

absl::Status InstanceNormalization(NodeBuilder& b) {
  ABSL_ASSIGN_OR_RETURN(const Ints axes, AxesToTheEnd(2, b.facts(b.input(0)).rank()));
  ABSL_ASSIGN_OR_RETURN(Value * normal, Standardized(b, axes, Centre::kMean));
  return ScaleAndShiftChannels(b, normal, b.input(1), b.input(2));
}

//   x * factor + (bias - mean * factor), where factor = scale / sqrt(variance + epsilon)
absl::Status BatchNormalization(NodeBuilder& b) {
  const Node& node = b.node();
  if (node.Int("training_mode", 0) != 0 || node.Int("spatial", 1) == 0 ||
      node.outputs().size() > 1) {
    return NoRule("it is in training mode, or not spatial");
  }
  const std::optional<DataType> type = b.facts(b.input(0)).type;
  if (!type) return NoRule("the type of its input is not known");
  const DataType wide = type == DataType::kDouble ? *type : DataType::kFloat;
  const auto as = [&](DataType wanted, Value* value) {
    return b.facts(value).type == wanted ? value : b.Op("Cast", {value}, {{"to", wanted}});
  };
  Value* epsilon = b.Constant("epsilon", *Tensor::Scalar(wide, node.Float("epsilon", 1e-5F)));
  Value* deviation = b.Op("Sqrt", {b.Op("Add", {as(wide, b.input(4)), epsilon})});
  Value* factor = b.Op("Div", {as(wide, b.input(1)), deviation});
  Value* centre = b.Op("Mul", {as(wide, b.input(3)), factor});
  Value* shift = as(*type, b.Op("Sub", {as(wide, b.input(2)), centre}));
  return ScaleAndShiftChannels(b, b.input(0), as(*type, factor), shift);
}

//   InstanceNormalization(x as [N, groups, -1]) * scale + bias, with a scale for each channel
absl::Status GroupNormalization(NodeBuilder& b) {
  Value* x = b.input(0);
  const std::optional<DataType> type = b.facts(x).type;
  const int64_t rank = b.facts(x).rank().value_or(0);
  const int64_t groups = b.node().Int("num_groups", 0);
  if ((type != DataType::kFloat && type != DataType::kFloat16) || rank < 2 || groups < 1 ||
      groups > (1 << 20)) {
    return NoRule("it is written out only for float32 and float16 of a known rank");
  }
  const auto filled = [&](std::string_view role, float value) {
    return b.Constant(role, Filled(value, *type, {groups}));
  };
  Value* grouped = b.Op("Reshape", {x, b.Constant("groups", Ints{0, groups, -1})});
  Value* normal = b.Op("InstanceNormalization", {grouped, filled("ones", 1), filled("zeros", 0)},
                       {{"epsilon", b.node().Float("epsilon", 1e-5F)}});
  normal = b.Op("Reshape", {normal, b.Op("Shape", {x})});
  return ScaleAndShiftChannels(b, normal, b.input(1), b.input(2));
}

//   x / norm, and zeros where that is 0
absl::Status LpNormalization(NodeBuilder& b) {
  Value* x = b.input(0);
  const Ints axes = {b.node().Int("axis", -1)};
  ABSL_ASSIGN_OR_RETURN(Value * zero, b.Scalar("zero", 0));
  ABSL_ASSIGN_OR_RETURN(Value * one, b.Scalar("one", 1));
  Value* norm = b.Reduce(b.node().Int("p", 2) == 1 ? "ReduceL1" : "ReduceL2", x, axes);
  return EndWith(b, "Div", x, b.Op("Where", {b.Op("Greater", {norm, zero}), norm, one}));
}

//   Softmax:     exp(x - max) / sum(exp(x - max))
//   LogSoftmax:  x - max - log(sum(exp(x - max)))
absl::Status Softmax(NodeBuilder& b) {
  Value* x = b.input(0);
  Ints axes = {b.node().Int("axis", -1)};
  if (b.opset() < 13) {
    ABSL_ASSIGN_OR_RETURN(axes, AxesToTheEnd(b.node().Int("axis", 1), b.facts(x).rank()));
  }
  Value* shifted = b.Op("Sub", {x, b.Reduce("ReduceMax", x, axes)});
  Value* powers = b.Op("Exp", {shifted});
  Value* sum = b.Reduce("ReduceSum", powers, axes);
  return b.node().is("Softmax") ? EndWith(b, "Div", powers, sum)
                                : EndWith(b, "Sub", shifted, b.Op("Log", {sum}));
}

// ONNX's own definition overflows. An infinite maximum is not taken off, which would give NaN.
//
//   max + log(sum(exp(x - max)))
absl::Status ReduceLogSumExp(NodeBuilder& b) {
  Value* x = b.input(0);
  const auto reduce = [&](std::string_view op, Value* value, bool keeps_dims) {
    const Ints axes = b.node().Ints("axes");
    if (!axes.empty()) return b.Reduce(op, value, axes, keeps_dims);
    Value* result = b.Op(op, {value, b.input(1)}, {{"keepdims", keeps_dims ? 1 : 0}});
    if (b.node().Int("noop_with_empty_axes", 0) != 0) {
      result->producer()->SetInt("noop_with_empty_axes", 1);
      b.analysis().Infer(*result->producer());
    }
    return result;
  };
  ABSL_ASSIGN_OR_RETURN(Value * zero, b.Scalar("zero", 0));
  ABSL_ASSIGN_OR_RETURN(Value * infinity,
                        b.Scalar("infinity", std::numeric_limits<float>::infinity()));
  Value* top = reduce("ReduceMax", x, true);
  top = b.Op("Where", {b.Op("Less", {b.Op("Abs", {top}), infinity}), top, zero});
  Value* sum = reduce("ReduceSum", b.Op("Exp", {b.Op("Sub", {x, top})}), true);
  Value* result = b.Op("Add", {b.Op("Log", {sum}), top});
  return EndAs(b, b.node().Int("keepdims", 1) != 0 ? result : reduce("ReduceSum", result, false));
}

// ONNX's own definition subtracts two squares, which loses the variance of values far from zero.
absl::Status MeanVarianceNormalization(NodeBuilder& b) {
  const Ints axes = b.node().attribute("axes") != nullptr ? b.node().Ints("axes") : Ints{0, 2, 3};
  if (axes.empty()) return NoRule("it has no axes");
  ABSL_ASSIGN_OR_RETURN(Value * epsilon, b.Scalar("epsilon", 1e-9F));
  Value* centred = b.Op("Sub", {b.input(0), b.Reduce("ReduceMean", b.input(0), axes)});
  Value* variance = b.Reduce("ReduceMean", b.Op("Mul", {centred, centred}), axes);
  return EndWith(b, "Div", centred, b.Op("Add", {b.Op("Sqrt", {variance}), epsilon}));
}

constexpr auto kNormalizationRows = std::to_array<Decomposition>({
    {"BatchNormalization", BatchNormalization, "epsilon momentum spatial training_mode"},
    {.op_types = "GroupNormalization",
     .rule = GroupNormalization,
     .attributes = "epsilon num_groups stash_type",
     .since = 21},
    {"InstanceNormalization", InstanceNormalization, "epsilon"},
    {"LayerNormalization RMSNormalization SimplifiedLayerNormalization", Normalization,
     "axis epsilon stash_type"},
    {"LogSoftmax Softmax", Softmax, "axis"},
    {"LpNormalization", LpNormalization, "axis p"},
    {"MeanVarianceNormalization", MeanVarianceNormalization, "axes"},
    {"ReduceLogSumExp", ReduceLogSumExp, "axes keepdims noop_with_empty_axes"},
    {"com.microsoft.SkipLayerNormalization com.microsoft.SkipSimplifiedLayerNormalization",
     SkipNormalization, "epsilon", 0b1001},
});

}  // namespace

std::span<const Decomposition> NormalizationDecompositions() { return kNormalizationRows; }

}  // namespace onnxmill
