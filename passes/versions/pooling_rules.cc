// The pools, whose last window with ceil_mode has changed twice.

#include <algorithm>
#include <array>
#include <optional>
#include <vector>

#include "passes/versions/opset_rules.h"

namespace onnxmill {
namespace {

// A pool along one axis.
struct Sweep {
  std::optional<int64_t> size;
  int64_t window;
  int64_t stride;
  int64_t pad_begin;
  int64_t pad_end;

  // How far the last window reaches past the padding; for an unknown size, at most.
  int64_t Overhang() const {
    if (!size) return stride - 1;
    const int64_t rest = (*size + pad_begin + pad_end - window) % stride;
    return rest <= 0 ? 0 : stride - rest;
  }
};

// Empty without ceil_mode.
std::vector<Sweep> CeilingSweeps(const Crossing& c) {
  const Node& node = c.node();
  if (node.Int("ceil_mode", 0) == 0) return {};
  const auto at = [&](std::string_view name, size_t index, int64_t least) {
    const Ints values = node.Ints(name);
    return std::clamp<int64_t>(index < values.size() ? values[index] : least, least, 1 << 30);
  };
  std::vector<Sweep> sweeps;
  const size_t axes = node.Ints("kernel_shape").size();
  sweeps.reserve(axes);
  for (size_t i = 0; i < axes; ++i) {
    sweeps.push_back({.size = c.facts(c.input(0)).size(static_cast<int64_t>(i) + 2),
                      .window = ((at("kernel_shape", i, 1) - 1) * at("dilations", i, 1)) + 1,
                      .stride = at("strides", i, 1),
                      .pad_begin = at("pads", i, 0),
                      .pad_end = at("pads", axes + i, 0)});
  }
  return sweeps;
}

absl::Status WithoutDilations(Crossing& c) {
  const Ints dilations = c.node().Ints("dilations");
  if (std::ranges::count(dilations, 1) == std::ssize(dilations)) {
    c.node().RemoveAttribute("dilations");
  }
  return absl::OkStatus();
}

// Before opset 22, a window that starts in the end padding counts towards the output's size.
absl::Status SameWindows(Crossing& c) {
  const auto starts_in_padding = [](const Sweep& it) {
    return it.Overhang() + it.pad_end >= it.window;
  };
  if (std::ranges::none_of(CeilingSweeps(c), starts_in_padding)) return absl::OkStatus();
  return Refuse("with ceil_mode, it may get one more window");
}

// With count_include_pad, ONNX Runtime up to 1.26 counts the overhang as padding below opset 19.
// A pool without padding can do without that attribute.
absl::Status AveragePoolDown(Crossing& c) {
  Node& node = c.node();
  const auto overhangs = [](const Sweep& it) { return it.Overhang() > 0; };
  if (node.Int("count_include_pad", 0) == 0 || std::ranges::none_of(CeilingSweeps(c), overhangs)) {
    return WithoutDilations(c);
  }
  const Ints pads = node.Ints("pads");
  if (node.String("auto_pad", "").starts_with("SAME") ||
      std::ranges::count(pads, 0) != std::ssize(pads)) {
    return Refuse(
        "with ceil_mode and count_include_pad, runtimes divide its last window otherwise");
  }
  node.RemoveAttribute("count_include_pad");
  return WithoutDilations(c);
}

constexpr auto kPoolingRules = std::to_array<OpsetRule>({
    {10, "MaxPool", nullptr, WithoutDilations},
    {18, "LpPool", nullptr, WithoutDilations},
    {19, "AveragePool", nullptr, AveragePoolDown},
    {22, "AveragePool LpPool MaxPool", nullptr, SameWindows},
});

}  // namespace

std::span<const OpsetRule> PoolingRules() { return kPoolingRules; }

}  // namespace onnxmill
