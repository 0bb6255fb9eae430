// Moves a Pad into the pads of the Conv or the pool that follows it.
//
//   Conv<pads = p>(Pad(x, q), w)  ->  Conv<pads = p + q>(x, w)
//
// The Pad adds a constant, to spatial axes only, and that constant is what the operator pads with.

#include <algorithm>
#include <limits>

#include "passes/simplify/rule_sets.h"

namespace onnxmill {
namespace {

std::optional<double> FillOf(const Node& pad, const Match& m) {
  return pad.optional_input(2) != nullptr ? m.reader().ScalarOf(pad.inputs()[2])
                                          : pad.Float("value", 0);
}

// The pads of the spatial axes, if there are no others and none crops.
std::optional<Ints> SpatialPads(const Match& m) {
  const std::optional<Dims> all = PadsOf(m.producer("padded"), m.analysis());
  const std::optional<Ints> pads = all ? Numbers(*all) : std::nullopt;
  if (!pads || pads->size() < 6) return std::nullopt;
  Ints spatial;
  for (size_t i = 0; i < pads->size(); ++i) {
    const bool is_spatial = i % (pads->size() / 2) >= 2;
    const int64_t most = is_spatial ? std::numeric_limits<int32_t>::max() : 0;
    if ((*pads)[i] < 0 || (*pads)[i] > most) return std::nullopt;
    if (is_spatial) spatial.push_back((*pads)[i]);
  }
  return spatial;
}

bool PadsWith(double fill, const Match& m, const Ints& own_pads) {
  const Node& node = m.node();
  if (node.is("Conv")) return fill == 0;
  if (node.is("AveragePool")) {
    return fill == 0 && (node.Int("count_include_pad", 0) != 0 || std::ranges::max(own_pads) == 0);
  }
  // MaxPool skips its padding. That is the same for a value that no element is below.
  const Node* source = m["x"]->producer();
  return node.optional_output(1) == nullptr &&
         (fill == -std::numeric_limits<double>::infinity() ||
          (fill == 0 && source != nullptr && source->is("Relu")));
}

// Each window of a pool has to cover an element of the input.
bool SuitsPool(const Node& pool, const Ints& pads) {
  const Ints kernel = pool.Ints("kernel_shape");
  const Ints dilations = pool.Ints("dilations");
  if (2 * kernel.size() != pads.size()) return false;
  for (size_t i = 0; i < pads.size(); ++i) {
    if (pads[i] >= kernel[i % kernel.size()]) return false;
  }
  return dilations == Ints(dilations.size(), 1);
}

bool FusePad(Match& m) {
  Node& node = m.node();
  const std::optional<double> fill = FillOf(m.producer("padded"), m);
  std::optional<Ints> pads = SpatialPads(m);
  const std::string_view automatic = node.String("auto_pad", "NOTSET");
  if (!m.Requires(fill && pads, "it does not add a known constant to spatial axes alone") ||
      !m.Requires(automatic == "NOTSET" || automatic == "VALID", "the operator has SAME padding")) {
    return false;
  }
  // Padding makes an empty input one that the operator can take.
  const Dims dims = m.facts(m["x"]).dims.value_or(Dims());
  if (std::ranges::count(dims, Dim(0)) > 0) return false;

  Ints own = node.Ints("pads");
  if (own.empty() || automatic == "VALID") own.assign(pads->size(), 0);
  if (own.size() != pads->size() || !std::in_range<int32_t>(std::ranges::max(own)) ||
      !m.Requires(PadsWith(*fill, m, own), "the operator pads with another value")) {
    return false;
  }
  std::ranges::transform(*pads, own, pads->begin(), std::plus());
  if (!node.is("Conv") &&
      !m.Requires(SuitsPool(node, *pads), "a window of the pool could miss the input")) {
    return false;
  }

  node.set_input(0, m["x"]);
  node.RemoveAttribute("auto_pad");
  node.SetInts("pads", *pads);
  if (node.is("AveragePool")) node.SetInt("count_include_pad", 1);
  return true;
}

void FusePads(Rewriter& rewriter) {
  rewriter.Add(
      "pads_fused",
      "Conv|AveragePool|MaxPool<auto_pad, pads, kernel_shape, strides, dilations, group,"
      "                         count_include_pad, storage_order>(padded=Pad*<pads, value>(x))",
      FusePad);
}

}  // namespace

PassDescriptor FusePadsPass() {
  return {
      .name = "fuse_pads",
      .summary = "Move a Pad into the Conv, AveragePool or MaxPool that follows it.",
      .details =
          "It has to add zeros to spatial axes; before a MaxPool, minus infinity, or zeros after "
          "a Relu. Operators with SAME padding and pools with ceil_mode or dilations stay.",
      .add_rules = FusePads,
  };
}

}  // namespace onnxmill
