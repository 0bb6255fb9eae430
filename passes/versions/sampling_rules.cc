// Upsample, Resize, RoiAlign and GridSample, whose defaults moved the sampling points.

#include <algorithm>
#include <array>
#include <utility>

#include "passes/versions/opset_rules.h"

namespace onnxmill {
namespace {

constexpr std::string_view kCoordinates = "coordinate_transformation_mode";

Value* FloatList(Crossing& c, std::string_view role, std::span<const float> values) {
  return c.Constant(role, Tensor::FloatList(values));
}

bool AllScales(const Crossing& c, size_t index, bool (*test)(float)) {
  const std::optional<Floats> scales = c.reader().FloatsOf(c.input(index));
  return scales && std::ranges::all_of(*scales, test);
}
bool Grows(float scale) { return scale >= 1; }
bool Shrinks(float scale) { return scale <= 1; }

absl::Status UpsampleWithScales(Crossing& c) {
  Node& node = c.node();
  node.SetFloats("scales", std::array{1.0F, 1.0F, node.Float("height_scale", 1),
                                      node.Float("width_scale", 1)});
  node.RemoveAttribute("height_scale");
  node.RemoveAttribute("width_scale");
  if (node.String("mode", "") == "bilinear") node.SetString("mode", "linear");
  return absl::OkStatus();
}

absl::Status UpsampleUp(Crossing& c) {
  Node& node = c.node();
  const Attribute* scales = node.attribute("scales");
  if (scales == nullptr) return Refuse("it has no scales");
  node.set_input(1, FloatList(c, "scales", scales->proto.floats()));
  node.RemoveAttribute("scales");
  return absl::OkStatus();
}

absl::Status UpsampleDown(Crossing& c) {
  ABSL_ASSIGN_OR_RETURN(const Floats scales, c.ConstantFloats(1, "scales"));
  c.node().SetFloats("scales", scales);
  c.node().KeepInputs(1);
  return absl::OkStatus();
}

absl::Status UpsampleToResize(Crossing& c) {
  c.node().header().set_op_type("Resize");
  c.conversion().upsamples.insert(&c.node());
  return absl::OkStatus();
}

absl::Status ResizeToUpsample(Crossing& c) {
  if (!AllScales(c, 1, Grows)) {
    return Refuse("its scales are not constants of at least 1");
  }
  c.node().header().set_op_type("Upsample");
  return absl::OkStatus();
}

// Opset 10 samples asymmetrically. Its nearest neighbour is the one below where an axis grows, and
// the one above where it shrinks; if both can happen, that takes two steps.
absl::Status ResizeUp(Crossing& c) {
  Node& node = c.node();
  Value* no_region = FloatList(c, "roi", {});
  Value* scales = c.input(1);
  node.SetString(kCoordinates, "asymmetric");
  if (node.String("mode", "nearest") == "nearest") {
    const bool grows = c.conversion().upsamples.contains(&node) || AllScales(c, 1, Grows);
    const bool shrinks = !grows && AllScales(c, 1, Shrinks);
    node.SetString("nearest_mode", shrinks ? "ceil" : "floor");
    if (!grows && !shrinks) {
      Value* one = FloatList(c, "one", std::array{1.0F});
      node.set_input(0, c.Op("Resize", {c.input(0), no_region, c.Op("Min", {scales, one})},
                             {{kCoordinates, "asymmetric"}, {"nearest_mode", "ceil"}}));
      scales = c.Op("Max", {scales, one});
    }
  }
  node.set_input(2, scales);
  node.set_input(1, no_region);
  return absl::OkStatus();
}

absl::Status ResizeDown(Crossing& c) {
  Node& node = c.node();
  const std::string_view mode = node.String("mode", "nearest");
  const std::string_view rounding = node.String("nearest_mode", "round_prefer_floor");
  const bool rounds_alike = (rounding == "floor" && AllScales(c, 2, Grows)) ||
                            (rounding == "ceil" && AllScales(c, 2, Shrinks));
  if (!c.IsEmpty(3)) return Refuse("it has sizes, not scales");
  if (node.String(kCoordinates, "") != "asymmetric" ||
      (mode != "linear" && !(mode == "nearest" && rounds_alike))) {
    return Refuse(
        "it does not sample as opset 10 does: asymmetric, and linear or nearest by floor");
  }
  std::erase_if(node.attributes(),
                [](const Attribute& attribute) { return attribute.name() != "mode"; });
  c.node().set_input(1, c.input(2));
  c.node().KeepInputs(2);
  return absl::OkStatus();
}

absl::Status ResizeWithOptionalInputs(Crossing& c) {
  if (c.node().String(kCoordinates, "") == "tf_half_pixel_for_nn") {
    // Its coordinates are those of half_pixel plus a half, which another rounding makes up for.
    const std::string_view rounding = c.node().String("nearest_mode", "round_prefer_floor");
    if (c.node().String("mode", "nearest") != "nearest" ||
        (rounding != "floor" && rounding != "round_prefer_floor")) {
      return Refuse(
          "tf_half_pixel_for_nn no longer exists, and only nearest neighbours that round down can "
          "do without");
    }
    c.node().SetString("nearest_mode", rounding == "floor" ? "round_prefer_ceil" : "ceil");
    c.node().SetString(kCoordinates, "half_pixel");
  }
  for (const size_t i : {1, 2}) {
    if (c.IsEmpty(i)) c.node().set_input(i, nullptr);
  }
  return absl::OkStatus();
}

absl::Status ResizeWithAllInputs(Crossing& c) {
  for (const size_t i : {1, 2}) {
    if (c.input(i) == nullptr) c.node().set_input(i, FloatList(c, "unused", {}));
  }
  return absl::OkStatus();
}

absl::Status ResizeWithoutSymmetric(Crossing& c) {
  if (c.node().String(kCoordinates, "") != "half_pixel_symmetric") return absl::OkStatus();
  return Refuse("it samples by half_pixel_symmetric");
}

absl::Status RoiAlignUp(Crossing& c) {
  c.node().SetString(kCoordinates, "output_half_pixel");
  return absl::OkStatus();
}

absl::Status RoiAlignDown(Crossing& c) {
  if (c.node().String(kCoordinates, "") != "output_half_pixel") {
    return Refuse("it samples by half_pixel");
  }
  c.node().RemoveAttribute(kCoordinates);
  return absl::OkStatus();
}

absl::Status GridSampleUp(Crossing& c) {
  const std::string mode(c.node().String("mode", ""));
  if (mode == "bilinear" || mode == "bicubic") c.node().SetString("mode", mode.substr(2));
  return absl::OkStatus();
}

absl::Status GridSampleDown(Crossing& c) {
  if (c.facts(c.input(0)).rank().value_or(4) != 4) {
    return Refuse("its input is not 4-D");
  }
  const std::string mode(c.node().String("mode", ""));
  if (mode == "linear" || mode == "cubic") c.node().SetString("mode", "bi" + mode);
  return absl::OkStatus();
}

constexpr auto kSamplingRules = std::to_array<OpsetRule>({
    {7, "Upsample", UpsampleWithScales, nullptr},
    {9, "Upsample", UpsampleUp, UpsampleDown},
    {10, "Resize", nullptr, ResizeToUpsample},
    {10, "Upsample", UpsampleToResize, nullptr},
    {11, "Resize", ResizeUp, ResizeDown},
    {13, "Resize", ResizeWithOptionalInputs, ResizeWithAllInputs},
    {16, "RoiAlign", RoiAlignUp, RoiAlignDown},
    {19, "Resize", nullptr, ResizeWithoutSymmetric},
    {20, "GridSample", GridSampleUp, GridSampleDown},
});

}  // namespace

std::span<const OpsetRule> SamplingRules() { return kSamplingRules; }

}  // namespace onnxmill
