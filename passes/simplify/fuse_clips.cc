// Makes one node of two in a row that bound a value.
//
//   Max(Min(x, 6), 0)  ->  Clip(x, 0, 6)

#include <algorithm>
#include <cmath>

#include "engine/tensor/float_cast.h"
#include "passes/simplify/rule_sets.h"

namespace onnxmill {
namespace {

// From here on, Max and Min broadcast.
constexpr int64_t kFirstOpsetWithBroadcasts = 8;

struct Bounds {
  Value* source;
  float low = -INFINITY;
  float high = INFINITY;
};

// A Clip that omits a bound has its type's largest number there.
float LargestOf(const Facts& facts) { return FloatFormat::Of(*facts.type)->max; }

std::optional<Bounds> BoundsOf(const Node& node, const Match& m) {
  Bounds bounds = {node.optional_input(0)};
  const auto number = [&](size_t index) {
    return static_cast<float>(m.reader().ScalarOf(node.inputs()[index]).value_or(NAN));
  };
  if (node.is("Relu")) {
    bounds.low = 0;
  } else if (node.is("Clip")) {
    const float largest = LargestOf(m.result());
    bounds.low = node.optional_input(1) != nullptr ? number(1) : node.Float("min", -largest);
    bounds.high = node.optional_input(2) != nullptr ? number(2) : node.Float("max", largest);
  } else if ((node.is("Max") || node.is("Min")) && node.inputs().size() == 2) {
    const size_t side = bounds.source->is_constant() ? 0 : 1;
    bounds.source = node.inputs()[1 - side];
    (node.is("Max") ? bounds.low : bounds.high) = number(side);
    // A bound with more axes would add them.
    if (m.facts(node.inputs()[side]).rank() > m.facts(bounds.source).rank().value_or(0)) {
      return std::nullopt;
    }
  } else {
    return std::nullopt;
  }
  return bounds.low <= bounds.high ? std::optional(bounds) : std::nullopt;
}

bool JoinBounds(Match& m) {
  const std::optional<DataType> type = m.result().type;
  if ((type != DataType::kFloat && type != DataType::kFloat16) ||
      m.opset() < kFirstOpsetWithBroadcasts) {
    return false;
  }
  const std::optional<Bounds> outer = BoundsOf(m.node(), m);
  const Node* before = outer ? m.PrivateProducer(outer->source) : nullptr;
  const std::optional<Bounds> inner = before != nullptr ? BoundsOf(*before, m) : std::nullopt;
  if (!inner) return false;

  const float low = std::clamp(inner->low, outer->low, outer->high);
  const float high = std::clamp(inner->high, outer->low, outer->high);
  const auto bound = [&](std::string_view role, float value) {
    return m.Constant(role, *Tensor::Scalar(*type, value));
  };
  Value* x = inner->source;
  if (std::isinf(high) && high > 0) {
    return low == 0 ? m.Become("Relu", {x}) : m.Become("Max", {x, bound("min", low)});
  }
  if (std::isinf(low) && low < 0) return m.Become("Min", {x, bound("max", high)});
  if (m.opset() < 11) return m.Become("Clip", {x}, {{"min", low}, {"max", high}});
  return m.Become(
      "Clip", {x, bound("min", low), high < LargestOf(m.result()) ? bound("max", high) : nullptr});
}

void FuseClips(Rewriter& rewriter) {
  rewriter.Add("clips_fused", "Clip|Max|Min|Relu<min, max>()", JoinBounds, "Clip Max Min Relu");
}

}  // namespace

PassDescriptor FuseClipsPass() {
  return {
      .name = "fuse_clips",
      .summary = "Make one node of a run of Min, Max, Relu and Clip.",
      .details = "For float32 and float16, where each bound is a constant with one element.",
      .add_rules = FuseClips,
  };
}

}  // namespace onnxmill
