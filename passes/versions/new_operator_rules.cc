// Newer operators that exporters use all the time, written out for the opsets that lack them.
// ONNX's own definitions, which serve all others, are longer and suit runtimes less.

#include <array>
#include <utility>

#include "engine/rewrite/decomposition.h"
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

constexpr auto kNewOperatorRules = std::to_array<OpsetRule>({
    {12, "Celu GreaterOrEqual LessOrEqual", nullptr, WrittenOut},
    {14, "HardSwish Trilu", nullptr, WrittenOut},
    {15, "CastLike", nullptr, WrittenOut},
    {17, "LayerNormalization", LayerNormalizationInOneType, WrittenOut},
    {18, "Mish", nullptr, WrittenOut},
    {20, "Gelu", nullptr, WrittenOut},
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
