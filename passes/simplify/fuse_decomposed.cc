// Puts a standard operator in the place of the arithmetic that exporters spell it out with.

#include <algorithm>
#include <array>
#include <string>

#include "engine/rewrite/decomposition.h"
#include "passes/simplify/rule_sets.h"

namespace onnxmill {
namespace {

constexpr int64_t kHardSwishOpset = 14;
constexpr int64_t kLayerNormalizationOpset = 17;
constexpr int64_t kGeluOpset = 20;
constexpr int64_t kRmsNormalizationOpset = 23;

// For other types, runtimes lack these operators or compute them in less precision.
bool CanUse(int64_t opset, const Match& m) {
  const std::optional<DataType> type = m.facts(m["x"]).type;
  return m.Requires(type == DataType::kFloat || type == DataType::kFloat16,
                    "it is not known to be in float32 or float16") &&
         m.Requires(m.opset() >= opset, absl::StrCat("it takes opset ", opset));
}

// How many of the last axes a mean is over, if it is over no others.
std::optional<int64_t> TrailingAxes(const Node& mean, const Match& m) {
  const std::optional<int64_t> rank = m.facts(m["x"]).rank();
  const std::optional<Ints> axes = AxesOf(mean, 1, rank, m.analysis());
  if (!m.Requires(rank && axes, "its axes are not known") || axes->empty() ||
      !m.Requires(std::ranges::min(*axes) == *rank - std::ssize(*axes),
                  "its mean is not over the last axes")) {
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

// Whether the model may grow by `copies` such parameters. If so, it is counted as grown.
bool MakeRoom(int64_t copies, const std::optional<Ints>& dims, const Match& m) {
  static constexpr int64_t kBytesOfTheNodesThatGo = 128;
  const uint64_t count = dims ? ElementCount(*dims).value_or(0) : 0;
  const int64_t growth = (copies * static_cast<int64_t>(RawSize(*m.facts(m["x"]).type, count))) -
                         kBytesOfTheNodesThatGo;
  if (count == 0 || count > kMiB ||
      !m.Requires(m.growth().Allows(growth), "its scale would pass max_growth")) {
    return false;
  }
  m.growth().Spend(growth);
  return true;
}

// Whether the pattern that ends in a Mul will be tried on this result.
bool IsMultipliedNext(const Value& result, const Match& m) {
  if (!m.liveness().HasOneReader(result)) return false;
  const Node& reader = *result.uses().front().node;
  return reader.is("Mul") && &reader.graph() == &result.graph();
}

// How many of the last axes a match of $normalization normalizes, if it is fit to be fused.
std::optional<int64_t> NormalizedAxes(const Match& m) {
  const std::optional<int64_t> axes = TrailingAxes(m.producer("mean"), m);
  const bool fits = axes == TrailingAxes(m.producer("variance"), m) &&
                    m.reader().ScalarOf(m["epsilon"]) &&
                    m.facts(m["normal"]).dims == m.facts(m["x"]).dims &&
                    (m["scale"] != nullptr || !IsMultipliedNext(*m["normal"], m));
  return fits ? axes : std::nullopt;
}

float EpsilonOf(const Match& m) { return static_cast<float>(*m.reader().ScalarOf(m["epsilon"])); }

// Puts `op` in the place of the normalization alone, with a factor that stays behind it.
bool BeforeTheFactor(Match& m, std::string_view op, Builder::Inputs inputs,
                     Builder::Attributes attributes) {
  if (m["scale"] == nullptr) return m.Become(op, inputs, attributes);
  Node& normal = m.AddCopyOf(m.producer("normal"));
  m.Become(normal, op, inputs, attributes);
  return m.Become("Mul", {normal.output(), m["scale"]});
}

// normal * scale -> LayerNormalization(x, scale), if the scale has the size of the normalized axes
bool ScaledLayerNormalization(Match& m) {
  const std::optional<int64_t> axes = NormalizedAxes(m);
  return axes && Spans(m["scale"], *axes, m) && CanUse(kLayerNormalizationOpset, m) &&
         m.Become("LayerNormalization", {m["x"], m["scale"]},
                  {{"axis", -*axes}, {"epsilon", EpsilonOf(m)}});
}

// normal -> LayerNormalization(x, ones), if the size of the normalized axes is fixed
bool PlainLayerNormalization(Match& m) {
  const std::optional<int64_t> axes = NormalizedAxes(m);
  if (!axes || !CanUse(kLayerNormalizationOpset, m)) return false;
  const Facts& x = m.facts(m["x"]);
  const std::optional<Ints> dims = Numbers(std::span(*x.dims).last(*axes));
  return MakeRoom(1, dims, m) &&
         BeforeTheFactor(m, "LayerNormalization",
                         {m["x"], m.Constant("scale", Filled(1, *x.type, *dims))},
                         {{"axis", -*axes}, {"epsilon", EpsilonOf(m)}});
}

// normal -> InstanceNormalization(x, ones, zeros), if it is over all the axes after the channels
// and no LayerNormalization can have a scale of their size
bool InstanceNormalization(Match& m) {
  const std::optional<int64_t> axes = NormalizedAxes(m);
  const Facts& x = m.facts(m["x"]);
  if (!axes || *axes + 2 != x.rank() || Numbers(std::span(*x.dims).last(*axes)) ||
      Spans(m["scale"], *axes, m) || !CanUse(0, m)) {
    return false;
  }
  const std::optional<Ints> channels = Numbers(std::span(*x.dims).subspan(1, 1));
  return MakeRoom(2, channels, m) &&
         BeforeTheFactor(m, "InstanceNormalization",
                         {m["x"], m.Constant("scale", Filled(1, *x.type, *channels)),
                          m.Constant("bias", Filled(0, *x.type, *channels))},
                         {{"epsilon", EpsilonOf(m)}});
}

// LayerNormalization(x, scale) + bias -> LayerNormalization(x, scale, bias)
bool LayerNormalizationBias(Match& m) {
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

// x / Sqrt(mean(x * x) + epsilon) * scale -> RMSNormalization(x, scale)
bool RmsNormalization(Match& m) {
  const std::optional<int64_t> axes = TrailingAxes(m.producer("mean"), m);
  return axes && CanUse(kRmsNormalizationOpset, m) &&
         m.Requires(Spans(m["scale"], *axes, m),
                    "its scale has other dims than the normalized axes") &&
         m.reader().ScalarOf(m["epsilon"]) && m.KeepsDimsOf(m["x"]) &&
         m.Become("RMSNormalization", {m["x"], m["scale"]},
                  {{"axis", -*axes}, {"epsilon", EpsilonOf(m)}});
}

bool LogSoftmax(Match& m) {
  if (!CanUse(0, m)) return false;
  m.BecomeCopyOf(m.producer("shares"));
  m.node().header().set_op_type("LogSoftmax");
  return true;
}

bool Gelu(Match& m) { return CanUse(kGeluOpset, m) && m.Become("Gelu", {m["x"]}); }

bool ApproximateGelu(Match& m) {
  return CanUse(kGeluOpset, m) && m.Become("Gelu", {m["x"]}, {{"approximate", "tanh"}});
}

bool HardSwish(Match& m) { return CanUse(kHardSwishOpset, m) && m.Become("HardSwish", {m["x"]}); }

void FuseDecomposed(Rewriter& rewriter) {
  // (x - mean) / Sqrt(variance + epsilon), with the factor that follows it, if one does.
  rewriter.Define("normalization",
                  "Mul?(normal=Div(d=Sub(x, mean=ReduceMean<axes, noop_with_empty_axes>(x)),"
                  "                Sqrt(Add(variance=ReduceMean<axes, noop_with_empty_axes>("
                  "                             {Pow(d, 2) | Mul(d, d)}), #epsilon))), scale)");
  rewriter.Add("normalizations_fused", "$normalization", ScaledLayerNormalization,
               "LayerNormalization");
  rewriter.Add("normalizations_fused", "$normalization", PlainLayerNormalization,
               "LayerNormalization");
  rewriter.Add("normalizations_fused", "$normalization", InstanceNormalization,
               "InstanceNormalization");
  rewriter.Add("normalization_biases_fused",
               "Add(normal=LayerNormalization<axis, epsilon, stash_type>(x, scale), bias)",
               LayerNormalizationBias);
  rewriter.Define("rms",
                  "Sqrt(Add(mean=ReduceMean<axes, noop_with_empty_axes>({Pow(x, 2) | Mul(x, x)}),"
                  "         #epsilon))");
  rewriter.Add("normalizations_fused",
               "{Mul(Div(x, $rms), scale) | Mul(x, {Reciprocal($rms) | Div(1, $rms)}, scale)}",
               RmsNormalization, "RMSNormalization");
  rewriter.Add("log_softmaxes_fused", "Log(shares=Softmax<axis>(x))", LogSoftmax, "LogSoftmax");
  rewriter.Add("gelus_fused", "Mul(x, 0.5, Add(Erf({Div(x, 1.41421356) | Mul(x, 0.70710678)}), 1))",
               Gelu, "Gelu");
  rewriter.Add("gelus_fused",
               "Mul(x, 0.5, Add(Tanh(Mul(Add(x, Mul({Pow(x, 3) | Mul(Mul(x, x), x)}, 0.044715)),"
               "                         0.79788456)), 1))",
               ApproximateGelu, "Gelu");
  rewriter.Define("ramp", "Clip(Add(x, 3), 0, 6)");
  rewriter.Add("hard_swishes_fused",
               "{Mul(x, $ramp, 0.16666667) | Div(Mul(x, $ramp), 6) | Mul(x, Div($ramp, 6))}",
               HardSwish, "HardSwish");
  rewriter.Add("hard_swishes_fused", "Mul(x, HardSigmoid<alpha=0.16666667>(x))", HardSwish,
               "HardSwish");
}

}  // namespace

PassDescriptor FuseDecomposedPass() {
  return {
      .name = "fuse_decomposed",
      .summary =
          "Turn spelled-out normalizations, Gelu, HardSwish and LogSoftmax into those operators.",
      .details =
          "For float32 and float16, where the model's opset has the operator: HardSwish from 14, "
          "LayerNormalization from 17, Gelu from 20, RMSNormalization from 23. To get them in an "
          "older model, put convert_opset first. A normalization over spatial axes of unknown size "
          "becomes InstanceNormalization.",
      .add_rules = FuseDecomposed,
  };
}

}  // namespace onnxmill
