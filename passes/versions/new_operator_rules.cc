// Newer operators that exporters use all the time, written out for the opsets that lack them.
// ONNX's own definitions, which serve all others, are longer and suit runtimes less.

#include <array>
#include <cfloat>
#include <utility>

#include "engine/rewrite/decomposition.h"
#include "engine/tensor/kernels.h"
#include "passes/versions/opset_rules.h"

namespace onnxmill {
namespace {

// ONNX Runtime's own lets the scale, and so the result, have another type than the input.
absl::Status LayerNormalizationInOneType(Crossing& c) {
  const std::optional<DataType> own = c.facts(c.input(0)).type;
  const std::optional<DataType> scale = c.facts(c.input(1)).type;
  if (!own || !scale || own == scale) return absl::OkStatus();
  const DataType wide = InfoOf(*own).bits > InfoOf(*scale).bits ? *own : *scale;
  for (size_t i = 0; i < c.node().inputs().size(); ++i) {
    if (c.input(i) == nullptr || c.facts(c.input(i)).type == wide) continue;
    c.node().set_input(i, c.Op("Cast", {c.input(i)}, {{"to", wide}}));
  }
  if (wide != scale) c.Then("wide", "Cast", {}, {{"to", *scale}});
  return absl::OkStatus();
}

// By ONNX's definition, a row that a boolean mask hides altogether comes out as NaN. Runtimes give
// numbers, because they add the lowest finite number for the mask, and so does this.
absl::Status AttentionByDefinition(Crossing& c) {
  Node& node = c.node();
  const bool is_causal = node.Int("is_causal", 0) != 0;
  const bool has_mask = c.input(3) != nullptr;
  if ((node.Float("softcap", 0) != 0 && (has_mask || is_causal)) ||
      (is_causal && c.input(4) != nullptr)) {
    c.Warn(
        "it is written out as ONNX defines it, and some versions of ONNX Runtime apply its mask "
        "otherwise");
  }
  if (c.facts(c.input(3)).type == DataType::kBool) {
    const bool is_half = c.facts(c.input(0)).type == DataType::kFloat16;
    ABSL_ASSIGN_OR_RETURN(Value * lowest, c.Scalar("hidden", is_half ? -kMaxFloat16 : -FLT_MAX));
    ABSL_ASSIGN_OR_RETURN(Value * zero, c.Scalar("seen", 0));
    node.set_input(3, c.Op("Where", {c.input(3), zero, lowest}));
  }
  return c.UseDefinition(Refuse("the operator is new there"));
}

constexpr auto kNewOperatorRules = std::to_array<OpsetRule>({
    {12, "GreaterOrEqual LessOrEqual", nullptr, WrittenOut},
    {14, "HardSwish Trilu", nullptr, WrittenOut},
    {15, "CastLike", nullptr, WrittenOut},
    {17, "LayerNormalization", LayerNormalizationInOneType, WrittenOut},
    {18, "Mish", nullptr, WrittenOut},
    {20, "Gelu", nullptr, WrittenOut},
    {23, "Attention", nullptr, AttentionByDefinition},
    {23, "RMSNormalization", nullptr, WrittenOut},
});

}  // namespace

absl::Status WrittenOut(Crossing& c) {
  absl::Status status = c.KeepOutputs(1);
  if (status.ok()) status = Decompose(c);
  return status.ok() ? status : c.UseDefinition(std::move(status));
}

std::span<const OpsetRule> NewOperatorRules() { return kNewOperatorRules; }

}  // namespace onnxmill
