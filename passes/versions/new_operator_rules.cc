// Newer operators that exporters use all the time, written out for the opsets that lack them.

#include <array>

#include "engine/rewrite/decomposition.h"
#include "passes/versions/opset_rules.h"

namespace onnxmill {
namespace {

absl::Status WrittenOut(Crossing& c) {
  ABSL_RETURN_IF_ERROR(c.KeepOutputs(1));
  return Decompose(c);
}

constexpr auto kNewOperatorRules = std::to_array<OpsetRule>({
    {12, "GreaterOrEqual LessOrEqual", nullptr, WrittenOut},
    {14, "HardSwish", nullptr, WrittenOut},
    {15, "CastLike", nullptr, WrittenOut},
    {17, "LayerNormalization", BecameStandard, WrittenOut},
    {18, "Mish", nullptr, WrittenOut},
    {20, "Gelu", nullptr, WrittenOut},
});

}  // namespace

std::span<const OpsetRule> NewOperatorRules() { return kNewOperatorRules; }

}  // namespace onnxmill
