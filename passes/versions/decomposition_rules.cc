// Newer operators that exporters use all the time, written out for the opsets that lack them.

#include <array>
#include <numbers>
#include <numeric>

#include "passes/versions/opset_rules.h"

namespace onnxmill {
namespace {

Value* Apply(Rewrite& rewrite, std::string_view op_type, std::initializer_list<Value*> inputs) {
  return rewrite.Before(op_type, inputs).output();
}

// The node itself does the last step, so it keeps its name and its output.
absl::Status EndWith(Rewrite& rewrite, std::string_view op_type, Value* first, Value* second) {
  rewrite.node().Become(op_type);
  rewrite.node().set_input(0, first);
  rewrite.node().set_input(1, second);
  rewrite.node().KeepInputs(2);
  return absl::OkStatus();
}

//   a >= b  ->  a > b or a == b
absl::Status OrEqual(Rewrite& rewrite) {
  Value* a = rewrite.input(0);
  Value* b = rewrite.input(1);
  Value* strictly =
      Apply(rewrite, rewrite.node().is("GreaterOrEqual") ? "Greater" : "Less", {a, b});
  return EndWith(rewrite, "Or", strictly, Apply(rewrite, "Equal", {a, b}));
}

absl::Status HardSwish(Rewrite& rewrite) {
  Node& gate = rewrite.Before("HardSigmoid", {rewrite.input(0)});
  gate.SetFloat("alpha", 1.0F / 6);
  gate.SetFloat("beta", 0.5F);
  return EndWith(rewrite, "Mul", rewrite.input(0), gate.output());
}

absl::Status CastLike(Rewrite& rewrite) {
  const std::optional<DataType> type = rewrite.types().ElementType(rewrite.input(1));
  if (!type) return rewrite.Refuse("the type that it casts to is not known");
  rewrite.node().Become("Cast");
  rewrite.node().SetInt("to", static_cast<int64_t>(*type));
  rewrite.KeepInputs(1);
  return absl::OkStatus();
}

absl::Status Mish(Rewrite& rewrite) {
  Value* x = rewrite.input(0);
  return EndWith(rewrite, "Mul", x, Apply(rewrite, "Tanh", {Apply(rewrite, "Softplus", {x})}));
}

//   (x - mean) / sqrt(variance + epsilon) * scale + bias
absl::Status LayerNormalization(Rewrite& rewrite) {
  const Node& node = rewrite.node();
  ABSL_RETURN_IF_ERROR(rewrite.KeepOutputs(1));
  ABSL_ASSIGN_OR_RETURN(const DataType type, rewrite.ElementType());
  if (type != DataType::kFloat || node.Int("stash_type", 1) != 1) {
    return rewrite.Refuse("it is written out only for float32");
  }
  int64_t first = node.Int("axis", -1);
  const std::optional<int64_t> rank = rewrite.types().Rank(rewrite.input(0));
  if (first < 0) first += rank.value_or(0);
  if (first >= 0 ? first >= rank.value_or(0) : first < -64) {
    return rewrite.Refuse("its axes are not known");
  }
  std::vector<int64_t> axes(rank.value_or(0) - first);
  std::iota(axes.begin(), axes.end(), first);
  const auto mean = [&](Value* value) {
    Node& reduce = rewrite.Before("ReduceMean", {value});
    reduce.SetInts("axes", axes);
    return reduce.output();
  };

  ABSL_ASSIGN_OR_RETURN(Value * epsilon, rewrite.Scalar("epsilon", node.Float("epsilon", 1e-5F)));
  Value* centred = Apply(rewrite, "Sub", {rewrite.input(0), mean(rewrite.input(0))});
  Value* variance = mean(Apply(rewrite, "Mul", {centred, centred}));
  Value* deviation = Apply(rewrite, "Sqrt", {Apply(rewrite, "Add", {variance, epsilon})});
  Value* normal = Apply(rewrite, "Div", {centred, deviation});
  if (rewrite.input(2) == nullptr) return EndWith(rewrite, "Mul", normal, rewrite.input(1));
  return EndWith(rewrite, "Add", Apply(rewrite, "Mul", {normal, rewrite.input(1)}),
                 rewrite.input(2));
}

//   x / 2 * (1 + erf(x / sqrt(2))),  or with tanh(sqrt(2 / pi) * (x + 0.044715 * x^3)) for erf
absl::Status Gelu(Rewrite& rewrite) {
  Value* x = rewrite.input(0);
  ABSL_ASSIGN_OR_RETURN(Value * half, rewrite.Scalar("half", 0.5F));
  ABSL_ASSIGN_OR_RETURN(Value * one, rewrite.Scalar("one", 1));
  Value* curve = nullptr;
  if (rewrite.node().String("approximate", "none") == "tanh") {
    ABSL_ASSIGN_OR_RETURN(Value * weight, rewrite.Scalar("weight", 0.044715F));
    ABSL_ASSIGN_OR_RETURN(
        Value * slope,
        rewrite.Scalar("slope", std::numbers::sqrt2_v<float> * std::numbers::inv_sqrtpi_v<float>));
    Value* cube = Apply(rewrite, "Mul", {Apply(rewrite, "Mul", {x, x}), x});
    Value* sum = Apply(rewrite, "Add", {x, Apply(rewrite, "Mul", {cube, weight})});
    curve = Apply(rewrite, "Tanh", {Apply(rewrite, "Mul", {sum, slope})});
  } else {
    ABSL_ASSIGN_OR_RETURN(Value * root, rewrite.Scalar("sqrt2", std::numbers::sqrt2_v<float>));
    curve = Apply(rewrite, "Erf", {Apply(rewrite, "Div", {x, root})});
  }
  Value* gate = Apply(rewrite, "Add", {curve, one});
  return EndWith(rewrite, "Mul", Apply(rewrite, "Mul", {x, half}), gate);
}

constexpr auto kRules = std::to_array<OpsetRule>({
    {12, "GreaterOrEqual LessOrEqual", nullptr, OrEqual},
    {14, "HardSwish", nullptr, HardSwish},
    {15, "CastLike", nullptr, CastLike},
    {17, "LayerNormalization", BecameStandard, LayerNormalization},
    {18, "Mish", nullptr, Mish},
    {20, "Gelu", nullptr, Gelu},
});

}  // namespace

std::span<const OpsetRule> DecompositionRules() { return kRules; }

}  // namespace onnxmill
