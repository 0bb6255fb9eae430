#include "engine/rewrite/decomposition.h"

#include <algorithm>
#include <array>
#include <numbers>
#include <numeric>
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

//   (x - mean) / sqrt(variance + epsilon) * scale + bias
absl::Status LayerNormalization(NodeBuilder& b) {
  const Node& node = b.node();
  Value* x = b.input(0);
  if (b.facts(x).type != DataType::kFloat || node.Int("stash_type", 1) != 1) {
    return Error(Reason::kCannotConvert, "it is written out only for float32");
  }
  int64_t first = node.Int("axis", -1);
  const std::optional<int64_t> rank = b.facts(x).rank();
  if (first < 0) first += rank.value_or(0);
  if (first >= 0 ? first >= rank.value_or(0) : first < -kMaxDims) {
    return Error(Reason::kCannotConvert, "its axes are not known");
  }
  Ints axes(rank.value_or(0) - first);
  std::iota(axes.begin(), axes.end(), first);
  const auto mean = [&](Value* value) { return b.Op("ReduceMean", {value}, {{"axes", axes}}); };
  ABSL_ASSIGN_OR_RETURN(Value * epsilon, b.Scalar("epsilon", node.Float("epsilon", 1e-5F)));
  Value* centred = b.Op("Sub", {x, mean(x)});
  Value* variance = mean(b.Op("Mul", {centred, centred}));
  Value* normal = b.Op("Div", {centred, b.Op("Sqrt", {b.Op("Add", {variance, epsilon})})});
  if (b.input(2) == nullptr) return EndWith(b, "Mul", normal, b.input(1));
  return EndWith(b, "Add", b.Op("Mul", {normal, b.input(1)}), b.input(2));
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
    {"HardSwish", HardSwish},
    {"LayerNormalization", LayerNormalization},
    {"LessOrEqual", OrEqual},
    {"Mish", Mish},
});

}  // namespace

absl::Status Decompose(NodeBuilder& builder) {
  const auto* row =
      std::ranges::find(kDecompositions, builder.node().op_type(), &Decomposition::first);
  if (row == kDecompositions.end())
    return Error(Reason::kCannotConvert, "the operator is new there");
  return row->second(builder);
}

}  // namespace onnxmill
