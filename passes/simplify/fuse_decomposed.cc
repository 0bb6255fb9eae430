// Puts a standard operator in the place of the arithmetic that exporters spell it out with.

#include <algorithm>
#include <array>
#include <cmath>

#include "passes/simplify/simplify.h"

namespace onnxmill {
namespace {

constexpr int64_t kHardSwishOpset = 14;
constexpr int64_t kLayerNormalizationOpset = 17;
constexpr int64_t kGeluOpset = 20;

// For other types, runtimes lack these operators or compute them in less precision.
bool CanUse(int64_t opset, const Match& m) {
  const std::optional<DataType> type = m.facts(m["x"]).type;
  return m.opset() >= opset && (type == DataType::kFloat || type == DataType::kFloat16);
}

// The three ways to multiply three factors.
std::array<std::string, 3> Products(std::string_view a, std::string_view b, std::string_view c) {
  const auto product = [](auto first, auto second, auto third) {
    return absl::StrCat("Mul(Mul(", first, ", ", second, "), ", third, ")");
  };
  return {product(a, b, c), product(a, c, b), product(b, c, a)};
}

// How many of the last axes a mean is over, if it keeps them and is over no others.
std::optional<int64_t> TrailingAxes(const Node& mean, const Match& m) {
  const std::optional<int64_t> rank = m.facts(m["x"]).rank();
  const std::optional<Ints> axes = AxesOf(mean, 1, rank, m.analysis());
  if (!rank || !axes || axes->empty() || mean.Int("keepdims", 1) == 0 ||
      std::ranges::min(*axes) != *rank - std::ssize(*axes)) {
    return std::nullopt;
  }
  return std::ssize(*axes);
}

// Whether a scale or a bias has exactly the dims that are normalized.
bool Spans(const Value* value, int64_t axes, const Match& m) {
  const std::optional<Dims>& own = m.facts(value).dims;
  const std::optional<Dims>& dims = m.facts(m["x"]).dims;
  return own && dims && axes <= std::ssize(*dims) &&
         std::ranges::equal(*own, std::span(*dims).last(axes));
}

// A parameter that an operator needs where the model has none.
Tensor Filled(float value, DataType type, const Ints& dims) {
  return Tensor::OfFloats(std::vector<float>(*ElementCount(dims), value), dims).AsFloats(type);
}

// Whether the model may grow by `copies` such parameters. If so, it is counted as grown.
bool MakeRoom(int64_t copies, const std::optional<Ints>& dims, const Match& m) {
  static constexpr int64_t kBytesOfTheNodesThatGo = 128;
  const uint64_t count = dims ? ElementCount(*dims).value_or(0) : 0;
  const int64_t growth = (copies * static_cast<int64_t>(RawSize(*m.facts(m["x"]).type, count))) -
                         kBytesOfTheNodesThatGo;
  if (count == 0 || count > kMiB || !m.editor().CanGrow(growth)) return false;
  m.editor().Grow(growth);
  return true;
}

// Whether the pattern that ends in a Mul will be tried on this result.
bool IsMultipliedNext(const Value& result, const Match& m) {
  if (!m.editor().HasOneReader(result)) return false;
  const Node& reader = *result.uses().front().node;
  return reader.is("Mul") && &reader.graph() == &result.graph();
}

// (x - mean) / Sqrt(variance + epsilon) * scale -> LayerNormalization(x, scale)
//
// Its scale has the size of the normalized axes. Where that is not fixed and they are all the axes
// after the channels, InstanceNormalization does the same.
bool Normalization(const Match& m) {
  Value* scale = m["scale"];
  const Facts& x = m.facts(m["x"]);
  const Value* normal = scale != nullptr ? m["normal"] : m.node().output();
  const std::optional<int64_t> axes = TrailingAxes(m.producer("mean"), m);
  const std::optional<double> epsilon = ScalarOf(m["epsilon"]);
  if (!axes || axes != TrailingAxes(m.producer("variance"), m) || !epsilon ||
      m.facts(normal).dims != x.dims || (scale == nullptr && IsMultipliedNext(*normal, m))) {
    return false;
  }
  const bool takes_scale = scale != nullptr && Spans(scale, *axes, m);
  std::optional<Ints> dims = Numbers(std::span(*x.dims).last(*axes));
  const bool is_layer = takes_scale || dims || *axes + 2 != x.rank();
  if (!is_layer) dims = Numbers(std::span(*x.dims).subspan(1, 1));
  if (!CanUse(is_layer ? kLayerNormalizationOpset : 0, m) ||
      (!takes_scale && !MakeRoom(is_layer ? 1 : 2, dims, m))) {
    return false;
  }

  // A factor that cannot be the scale stays behind the new node.
  const bool keeps_mul = scale != nullptr && !takes_scale;
  Node& node = keeps_mul ? m.AddCopyOf(*normal->producer()) : m.node();
  node.Become(is_layer ? "LayerNormalization" : "InstanceNormalization");
  node.set_input(0, m["x"]);
  node.set_input(1, takes_scale ? scale : m.Constant("scale", Filled(1, *x.type, *dims)));
  if (!is_layer) node.set_input(2, m.Constant("bias", Filled(0, *x.type, *dims)));
  if (is_layer) node.SetInt("axis", -*axes);
  node.SetFloat("epsilon", static_cast<float>(*epsilon));
  return !keeps_mul || m.Become("Mul", {node.output(), scale});
}

// LayerNormalization(x, scale) + bias -> LayerNormalization(x, scale, bias)
bool LayerNormalizationBias(const Match& m) {
  const Node& normal = m.producer("normal");
  const std::optional<int64_t> rank = m.facts(m["x"]).rank();
  const std::optional<int64_t> axis = AxisOf(normal.Int("axis", -1), rank);
  if (!rank || !axis || normal.optional_input(2) != nullptr || m["bias"]->producer() == &normal ||
      !Spans(m["bias"], *rank - *axis, m) || !Spans(m["scale"], *rank - *axis, m)) {
    return false;
  }
  m.BecomeCopyOf(normal);
  m.node().set_input(2, m["bias"]);
  return true;
}

void AddLayerNormalization(Rewriter& rewriter) {
  for (const char* square : {"Pow(d, 2)", "Mul(d, d)"}) {
    const std::string normal =
        absl::StrCat("Div(d=Sub(x, mean=ReduceMean(x)), Sqrt(Add(variance=ReduceMean(", square,
                     "), #epsilon)))");
    rewriter.Add("normalizations_fused", absl::StrCat("Mul(normal=", normal, ", scale)"),
                 Normalization);
    rewriter.Add("normalizations_fused", normal, Normalization);
  }
  rewriter.Add("normalization_biases_fused", "Add(normal=LayerNormalization(x, scale), bias)",
               LayerNormalizationBias);
}

// x * 0.5 * (1 + Erf(x / sqrt(2))) -> Gelu(x), and the same for its approximation by Tanh
void AddGelu(Rewriter& rewriter) {
  const auto add = [&](const std::string& curve, bool is_approximate) {
    for (const std::string& pattern : Products("x", "0.5", absl::StrCat("Add(", curve, ", 1)"))) {
      rewriter.Add("gelus_fused", pattern, [=](const Match& m) {
        if (!CanUse(kGeluOpset, m)) return false;
        m.Become("Gelu", {m["x"]});
        if (is_approximate) m.node().SetString("approximate", "tanh");
        return true;
      });
    }
  };
  add("Erf(Div(x, 1.41421356))", false);
  add("Erf(Mul(x, 0.70710678))", false);
  for (const char* cube : {"Pow(x, 3)", "Mul(Mul(x, x), x)"}) {
    add(absl::StrCat("Tanh(Mul(Add(x, Mul(", cube, ", 0.044715)), 0.79788456))"), true);
  }
}

// x * Clip(x + 3, 0, 6) / 6 -> HardSwish(x), and the same for x * HardSigmoid(x)
void AddHardSwish(Rewriter& rewriter) {
  const auto fuse = [](const Match& m) {
    return CanUse(kHardSwishOpset, m) && m.Become("HardSwish", {m["x"]});
  };
  static constexpr std::string_view kGate = "Clip(Add(x, 3), 0, 6)";
  for (const std::string& pattern : Products("x", kGate, "0.16666667")) {
    rewriter.Add("hard_swishes_fused", pattern, fuse);
  }
  rewriter.Add("hard_swishes_fused", absl::StrCat("Div(Mul(x, ", kGate, "), 6)"), fuse);
  rewriter.Add("hard_swishes_fused", absl::StrCat("Mul(x, Div(", kGate, ", 6))"), fuse);
  rewriter.Add("hard_swishes_fused", "Mul(x, gate=HardSigmoid(x))", [=](const Match& m) {
    const Node& gate = m.producer("gate");
    return std::abs((6 * gate.Float("alpha", 0.2F)) - 1) < 5e-6F &&
           gate.Float("beta", 0.5F) == 0.5F && fuse(m);
  });
}

}  // namespace

void FuseDecomposed(Rewriter& rewriter) {
  AddLayerNormalization(rewriter);
  AddGelu(rewriter);
  AddHardSwish(rewriter);
}

PassDescriptor FuseDecomposedPass() {
  return {
      .name = "fuse_decomposed",
      .summary = "Turn spelled-out LayerNormalization, Gelu and HardSwish into those operators.",
      .details =
          "For float32 and float16, where the model's opset has the operator: HardSwish from 14, "
          "LayerNormalization from 17, Gelu from 20. To get them in an older model, put "
          "convert_opset first. A normalization over spatial axes of unknown size becomes "
          "InstanceNormalization.",
      .run = RunRules<FuseDecomposed>,
  };
}

}  // namespace onnxmill
