// Activations, and other operators that work out each element by itself.

#include <array>
#include <numbers>
#include <tuple>

#include "engine/rewrite/decomposition_rules.h"

namespace onnxmill {
namespace {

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
  // Its attributes are those of a Cast.
  b.node().header().set_op_type("Cast");
  b.node().KeepInputs(1);
  b.node().SetInt("to", static_cast<int64_t>(*type));
  return absl::OkStatus();
}

absl::Status Clip(NodeBuilder& b) {
  Value* result = b.input(0);
  for (const auto& [index, name, op] : {std::tuple(1, "min", "Max"), std::tuple(2, "max", "Min")}) {
    Value* bound = b.input(index);
    if (b.node().attribute(name) != nullptr) {
      ABSL_ASSIGN_OR_RETURN(bound, b.Scalar(name, b.node().Float(name, 0)));
    }
    if (bound != nullptr) result = b.Op(op, {result, bound});
  }
  return EndAs(b, result);
}

absl::Status Mish(NodeBuilder& b) {
  return EndWith(b, "Mul", b.input(0), b.Op("Tanh", {b.Op("Softplus", {b.input(0)})}));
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

// ONNX's own definition overflows for a large x.
//
//   max(x, 0) + log(1 + exp(-|x|))
absl::Status Softplus(NodeBuilder& b) {
  Value* x = b.input(0);
  ABSL_ASSIGN_OR_RETURN(Value * one, b.Scalar("one", 1));
  Value* small = b.Op("Exp", {b.Op("Neg", {b.Op("Abs", {x})})});
  Value* rest = b.Op("Log", {b.Op("Add", {small, one})});
  return EndWith(b, "Add", b.Op("Relu", {x}), rest);
}

//   max(x, 0) + min(0, alpha * (exp(x / alpha) - 1))
absl::Status Celu(NodeBuilder& b) {
  if (FlawOfDefinition(b).empty()) return NoRule("ONNX's definition is shorter");
  ABSL_ASSIGN_OR_RETURN(Value * alpha, b.Scalar("alpha", b.node().Float("alpha", 1)));
  ABSL_ASSIGN_OR_RETURN(Value * one, b.Scalar("one", 1));
  ABSL_ASSIGN_OR_RETURN(Value * zero, b.Scalar("zero", 0));
  Value* power = b.Op("Exp", {b.Op("Div", {b.input(0), alpha})});
  Value* below = b.Op("Min", {b.Op("Mul", {b.Op("Sub", {power, one}), alpha}), zero});
  return EndWith(b, "Add", b.Op("Relu", {b.input(0)}), below);
}

// Of integers, which are counted in int64:
//
//   start + CumSum<exclusive>(delta, repeated ceil((limit - start) / delta) times)
absl::Status Range(NodeBuilder& b) {
  if (FlawOfDefinition(b).empty()) return NoRule("ONNX's definition takes floats too");
  const DataType type = *b.facts(b.input(0)).type;
  const auto as = [&](Value* value, DataType to) {
    return b.facts(value).type == to ? value : b.Op("Cast", {value}, {{"to", to}});
  };
  Value* start = as(b.input(0), DataType::kInt64);
  Value* delta = as(b.input(2), DataType::kInt64);
  Value* zero = b.Constant("zero", Tensor::OfInts(Ints{0}, {}));
  Value* span = b.Op("Sub", {as(b.input(1), DataType::kInt64), start});
  Value* rounded_up = b.Op("Add", {span, b.Op("Sub", {delta, b.Op("Sign", {delta})})});
  Value* count = b.Op("Div", {rounded_up, delta});
  count = b.Op("Where", {b.Op("Less", {count, zero}), zero, count});
  Value* steps = b.Op("Expand", {delta, b.Op("Reshape", {count, b.Constant("list", Ints{1})})});
  return EndAs(b,
               as(b.Op("Add", {b.Op("CumSum", {steps, zero}, {{"exclusive", 1}}), start}), type));
}

// ONNX Runtime's Gelu, BiasGelu and FastGelu.
absl::Status RuntimeGelu(NodeBuilder& b) {
  if (!b.facts(b.input(0)).type) return NoRule("the type of its input is not known");
  Value* x = b.input(1) != nullptr ? b.Op("Add", {b.input(0), b.input(1)}) : b.input(0);
  const bool is_fast = b.node().op_type() == "FastGelu";
  b.Become("Gelu", {x});
  if (is_fast) b.node().SetString("approximate", "tanh");
  return b.opset() >= 20 ? absl::OkStatus() : Gelu(b);
}

absl::Status QuickGelu(NodeBuilder& b) {
  ABSL_ASSIGN_OR_RETURN(Value * alpha, b.Scalar("alpha", b.node().Float("alpha", 1.702F)));
  return EndWith(b, "Mul", b.input(0), b.Op("Sigmoid", {b.Op("Mul", {b.input(0), alpha})}));
}

constexpr auto kActivationRows = std::to_array<Decomposition>({
    {"CastLike", CastLike, "saturate round_mode"},
    {"Celu", Celu, "alpha"},
    {.op_types = "Clip", .rule = Clip, .attributes = "min max", .since = 8},
    {"Gelu", Gelu, "approximate"},
    {"GreaterOrEqual LessOrEqual", OrEqual},
    {"HardSwish", HardSwish},
    {"Mish", Mish},
    {"Range", Range, "stash_type"},
    {"Softplus", Softplus},
    {"Trilu", Trilu, "upper"},
    {"com.microsoft.BiasGelu com.microsoft.FastGelu com.microsoft.Gelu", RuntimeGelu},
    {"com.microsoft.QuickGelu", QuickGelu, "alpha"},
});

}  // namespace

std::span<const Decomposition> ActivationDecompositions() { return kActivationRows; }

}  // namespace onnxmill
