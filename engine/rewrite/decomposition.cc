#include "engine/rewrite/decomposition.h"

#include <algorithm>
#include <array>
#include <numbers>
#include <numeric>
#include <string>
#include <utility>

namespace onnxmill {
namespace {

absl::Status EndWith(NodeBuilder& b, std::string_view op, Value* first, Value* second) {
  b.Become(op, {first, second});
  return absl::OkStatus();
}

//   a >= b  ->  a > b or a == b
absl::Status OrEqual(NodeBuilder& b) {
  Value* strictly =
      b.Op(b.node().is("GreaterOrEqual") ? "Greater" : "Less", {b.input(0), b.input(1)});
  return EndWith(b, "Or", strictly, b.Op("Equal", {b.input(0), b.input(1)}));
}

absl::Status HardSwish(NodeBuilder& b) {
  Value* gate = b.Op("HardSigmoid", {b.input(0)}, {{"alpha", 1.0F / 6}, {"beta", 0.5F}});
  return EndWith(b, "Mul", b.input(0), gate);
}

absl::Status CastLike(NodeBuilder& b) {
  const std::optional<DataType> type = b.facts(b.input(1)).type;
  if (!type) return Error(Reason::kCannotConvert, "the type that it casts to is not known");
  b.Become("Cast", {b.input(0)}, {{"to", *type}});
  return absl::OkStatus();
}

absl::Status Mish(NodeBuilder& b) {
  return EndWith(b, "Mul", b.input(0), b.Op("Tanh", {b.Op("Softplus", {b.input(0)})}));
}

//   LayerNormalization:  (x - mean) / sqrt(variance + epsilon) * scale + bias
//   RMSNormalization:    x / sqrt(mean(x * x) + epsilon) * scale
absl::Status Normalization(NodeBuilder& b) {
  const Node& node = b.node();
  Value* x = b.input(0);
  const std::optional<DataType> type = b.facts(x).type;
  const std::optional<DataType> scale_type =
      b.facts(b.input(1)).type ? b.facts(b.input(1)).type : type;
  if (!type) return Error(Reason::kCannotConvert, "the type of its input is not known");
  int64_t first = node.Int("axis", -1);
  const std::optional<int64_t> rank = b.facts(x).rank();
  if (first < 0) first += rank.value_or(0);
  if (first >= 0 ? first >= rank.value_or(0) : first < -kMaxDims) {
    return Error(Reason::kCannotConvert, "its axes are not known");
  }
  Ints axes(rank.value_or(0) - first);
  std::iota(axes.begin(), axes.end(), first);
  const auto mean = [&](Value* value) {
    return b.opset() >= 18 ? b.Op("ReduceMean", {value, b.Constant("axes", axes)})
                           : b.Op("ReduceMean", {value}, {{"axes", axes}});
  };
  // Squares leave the range of 16 bits.
  const DataType wide = type == DataType::kDouble ? *type : DataType::kFloat;
  Value* epsilon = b.Constant("epsilon", *Tensor::Scalar(wide, node.Float("epsilon", 1e-5F)));
  if (type != wide) x = b.Op("Cast", {x}, {{"to", wide}});
  if (node.is("LayerNormalization")) x = b.Op("Sub", {x, mean(x)});
  Value* variance = mean(b.Op("Mul", {x, x}));
  Value* normal = b.Op("Div", {x, b.Op("Sqrt", {b.Op("Add", {variance, epsilon})})});
  if (scale_type != wide) normal = b.Op("Cast", {normal}, {{"to", *scale_type}});
  if (b.input(2) == nullptr) return EndWith(b, "Mul", normal, b.input(1));
  return EndWith(b, "Add", b.Op("Mul", {normal, b.input(1)}), b.input(2));
}

//   InstanceNormalization(x as [N, groups, -1]) * scale + bias, with a scale for each channel
absl::Status GroupNormalization(NodeBuilder& b) {
  Value* x = b.input(0);
  const std::optional<DataType> type = b.facts(x).type;
  const int64_t rank = b.facts(x).rank().value_or(0);
  const int64_t groups = b.node().Int("num_groups", 0);
  if ((type != DataType::kFloat && type != DataType::kFloat16) || rank < 2 || groups < 1 ||
      groups > (1 << 20)) {
    return Error(Reason::kCannotConvert,
                 "it is written out only for float32 and float16 of a known rank");
  }
  const auto filled = [&](std::string_view role, float value) {
    return b.Constant(role, Filled(value, *type, {groups}));
  };
  Value* grouped = b.Op("Reshape", {x, b.Constant("groups", Ints{0, groups, -1})});
  Value* normal = b.Op("InstanceNormalization", {grouped, filled("ones", 1), filled("zeros", 0)},
                       {{"epsilon", b.node().Float("epsilon", 1e-5F)}});
  normal = b.Op("Reshape", {normal, b.Op("Shape", {x})});
  Ints dims(rank - 1, 1);
  dims.front() = -1;
  Value* by_channel = b.Constant("channels", dims);
  Value* scaled = b.Op("Mul", {normal, b.Op("Reshape", {b.input(1), by_channel})});
  return EndWith(b, "Add", scaled, b.Op("Reshape", {b.input(2), by_channel}));
}

//   Where(column - row < k, 0, x), or > k for the lower part
absl::Status Trilu(NodeBuilder& b) {
  Value* x = b.input(0);
  const std::optional<DataType> type = b.facts(x).type;
  if (!type || type == DataType::kString) {
    return Error(Reason::kCannotConvert, "its input is not known to hold numbers");
  }
  const auto number = [&](std::string_view role, int64_t value) {
    return b.Constant(role, Tensor::OfInts(std::array{value}, {}));
  };
  Value* zero = number("zero", 0);
  Value* one = number("one", 1);
  Value* shape = b.Op("Shape", {x});
  const auto places = [&](int64_t axis) {
    return b.Op("Range", {zero, b.Op("Gather", {shape, number("axis", axis)}), one});
  };
  Value* rows = b.Op("Reshape", {places(-2), b.Constant("column", Ints{-1, 1})});
  Value* diagonals = b.Op("Sub", {places(-1), rows});
  Value* goes = b.Op(b.node().Int("upper", 1) != 0 ? "Less" : "Greater",
                     {diagonals, b.input(1) != nullptr ? b.input(1) : zero});
  // ONNX Runtime's Where takes no booleans.
  if (type == DataType::kBool) return EndWith(b, "And", x, b.Op("Not", {goes}));
  const Tensor nothing(*type, {}, MemoryPayload(std::string(RawSize(*type, 1), '\0')));
  b.Become("Where", {goes, b.Constant("nothing", nothing), x});
  return absl::OkStatus();
}

//   x / 2 * (1 + erf(x / sqrt(2))),  or with tanh(sqrt(2 / pi) * (x + 0.044715 * x^3)) for erf
absl::Status Gelu(NodeBuilder& b) {
  using std::numbers::inv_sqrtpi_v;
  using std::numbers::sqrt2_v;
  Value* x = b.input(0);
  ABSL_ASSIGN_OR_RETURN(Value * half, b.Scalar("half", 0.5F));
  ABSL_ASSIGN_OR_RETURN(Value * one, b.Scalar("one", 1));
  Value* curve = nullptr;
  if (b.node().String("approximate", "none") == "tanh") {
    ABSL_ASSIGN_OR_RETURN(Value * weight, b.Scalar("weight", 0.044715F));
    ABSL_ASSIGN_OR_RETURN(Value * slope, b.Scalar("slope", sqrt2_v<float> * inv_sqrtpi_v<float>));
    Value* cube = b.Op("Mul", {b.Op("Mul", {x, x}), x});
    Value* sum = b.Op("Add", {x, b.Op("Mul", {cube, weight})});
    curve = b.Op("Tanh", {b.Op("Mul", {sum, slope})});
  } else {
    ABSL_ASSIGN_OR_RETURN(Value * root, b.Scalar("sqrt2", sqrt2_v<float>));
    curve = b.Op("Erf", {b.Op("Div", {x, root})});
  }
  Value* gate = b.Op("Add", {curve, one});
  return EndWith(b, "Mul", b.Op("Mul", {x, half}), gate);
}

using Decomposition = std::pair<std::string_view, absl::Status (*)(NodeBuilder&)>;

constexpr auto kDecompositions = std::to_array<Decomposition>({
    {"CastLike", CastLike},
    {"Gelu", Gelu},
    {"GreaterOrEqual", OrEqual},
    {"GroupNormalization", GroupNormalization},
    {"HardSwish", HardSwish},
    {"LayerNormalization", Normalization},
    {"LessOrEqual", OrEqual},
    {"Mish", Mish},
    {"RMSNormalization", Normalization},
    {"Trilu", Trilu},
});

}  // namespace

Tensor Filled(float value, DataType type, const Ints& dims) {
  return Tensor::OfFloats(std::vector<float>(*ElementCount(dims), value), dims).AsFloats(type);
}

absl::Status Decompose(NodeBuilder& builder) {
  const auto* row =
      std::ranges::find(kDecompositions, builder.node().op_type(), &Decomposition::first);
  if (row == kDecompositions.end()) {
    return Error(Reason::kCannotConvert, "the operator is new there");
  }
  return row->second(builder);
}

}  // namespace onnxmill
