// Upsample, Resize, RoiAlign and GridSample, whose defaults moved the sampling points.

#include <algorithm>
#include <array>
#include <utility>

#include "passes/versions/opset_rules.h"

namespace onnxmill {
namespace {

constexpr std::string_view kCoordinates = "coordinate_transformation_mode";

Value* FloatList(Rewrite& rewrite, std::string_view role, std::span<const float> values) {
  return rewrite.Constant(role, Tensor::FloatList(values));
}

bool AllScales(const Rewrite& rewrite, size_t index, bool (*test)(float)) {
  const std::optional<std::vector<float>> scales = ConstantFloats(rewrite.input(index));
  return scales && std::ranges::all_of(*scales, test);
}
bool Grows(float scale) { return scale >= 1; }
bool Shrinks(float scale) { return scale <= 1; }

absl::Status UpsampleWithScales(Rewrite& rewrite) {
  Node& node = rewrite.node();
  node.SetFloats("scales", std::array{1.0F, 1.0F, node.Float("height_scale", 1),
                                      node.Float("width_scale", 1)});
  node.RemoveAttribute("height_scale");
  node.RemoveAttribute("width_scale");
  if (node.String("mode", "") == "bilinear") node.SetString("mode", "linear");
  return absl::OkStatus();
}

absl::Status UpsampleUp(Rewrite& rewrite) {
  Node& node = rewrite.node();
  const Attribute* scales = node.attribute("scales");
  if (scales == nullptr) return rewrite.Refuse("it has no scales");
  node.set_input(1, FloatList(rewrite, "scales", scales->proto.floats()));
  node.RemoveAttribute("scales");
  return absl::OkStatus();
}

absl::Status UpsampleDown(Rewrite& rewrite) {
  ABSL_ASSIGN_OR_RETURN(const std::vector<float> scales, rewrite.Floats(1, "scales"));
  rewrite.node().SetFloats("scales", scales);
  rewrite.KeepInputs(1);
  return absl::OkStatus();
}

absl::Status UpsampleToResize(Rewrite& rewrite) {
  rewrite.node().header().set_op_type("Resize");
  rewrite.state().upsamples.insert(&rewrite.node());
  return absl::OkStatus();
}

absl::Status ResizeToUpsample(Rewrite& rewrite) {
  if (!AllScales(rewrite, 1, Grows)) {
    return rewrite.Refuse("its scales are not constants of at least 1");
  }
  rewrite.node().header().set_op_type("Upsample");
  return absl::OkStatus();
}

// Opset 10 samples asymmetrically. Its nearest neighbour is the one below where an axis grows, and
// the one above where it shrinks; if both can happen, that takes two steps.
absl::Status ResizeUp(Rewrite& rewrite) {
  Node& node = rewrite.node();
  Value* no_region = FloatList(rewrite, "roi", {});
  Value* scales = rewrite.input(1);
  node.SetString(kCoordinates, "asymmetric");
  if (node.String("mode", "nearest") == "nearest") {
    const bool grows = rewrite.state().upsamples.contains(&node) || AllScales(rewrite, 1, Grows);
    const bool shrinks = !grows && AllScales(rewrite, 1, Shrinks);
    node.SetString("nearest_mode", shrinks ? "ceil" : "floor");
    if (!grows && !shrinks) {
      Value* one = FloatList(rewrite, "one", std::array{1.0F});
      Node& shrink = rewrite.Before(
          "Resize", {rewrite.input(0), no_region, rewrite.Before("Min", {scales, one}).output()});
      shrink.SetString(kCoordinates, "asymmetric");
      shrink.SetString("nearest_mode", "ceil");
      node.set_input(0, shrink.output());
      scales = rewrite.Before("Max", {scales, one}).output();
    }
  }
  node.set_input(2, scales);
  node.set_input(1, no_region);
  return absl::OkStatus();
}

absl::Status ResizeDown(Rewrite& rewrite) {
  Node& node = rewrite.node();
  const std::string_view mode = node.String("mode", "nearest");
  const std::string_view rounding = node.String("nearest_mode", "round_prefer_floor");
  const bool rounds_alike = (rounding == "floor" && AllScales(rewrite, 2, Grows)) ||
                            (rounding == "ceil" && AllScales(rewrite, 2, Shrinks));
  if (!rewrite.IsEmpty(3)) return rewrite.Refuse("it has sizes, not scales");
  if (node.String(kCoordinates, "") != "asymmetric" ||
      (mode != "linear" && !(mode == "nearest" && rounds_alike))) {
    return rewrite.Refuse(
        "it does not sample as opset 10 does: asymmetric, and linear or nearest by floor");
  }
  std::erase_if(node.attributes(),
                [](const Attribute& attribute) { return attribute.name() != "mode"; });
  rewrite.SetInput(1, rewrite.input(2));
  rewrite.KeepInputs(2);
  return absl::OkStatus();
}

absl::Status ResizeWithOptionalInputs(Rewrite& rewrite) {
  if (rewrite.node().String(kCoordinates, "") == "tf_half_pixel_for_nn") {
    return rewrite.Refuse("tf_half_pixel_for_nn no longer exists");
  }
  for (const size_t i : {1, 2}) {
    if (rewrite.IsEmpty(i)) rewrite.SetInput(i, nullptr);
  }
  return absl::OkStatus();
}

absl::Status ResizeWithAllInputs(Rewrite& rewrite) {
  for (const size_t i : {1, 2}) {
    if (rewrite.input(i) == nullptr) rewrite.node().set_input(i, FloatList(rewrite, "unused", {}));
  }
  return absl::OkStatus();
}

absl::Status ResizeWithoutSymmetric(Rewrite& rewrite) {
  if (rewrite.node().String(kCoordinates, "") != "half_pixel_symmetric") return absl::OkStatus();
  return rewrite.Refuse("it samples by half_pixel_symmetric");
}

absl::Status RoiAlignUp(Rewrite& rewrite) {
  rewrite.node().SetString(kCoordinates, "output_half_pixel");
  return absl::OkStatus();
}

absl::Status RoiAlignDown(Rewrite& rewrite) {
  if (rewrite.node().String(kCoordinates, "") != "output_half_pixel") {
    return rewrite.Refuse("it samples by half_pixel");
  }
  rewrite.node().RemoveAttribute(kCoordinates);
  return absl::OkStatus();
}

absl::Status GridSampleUp(Rewrite& rewrite) {
  const std::string mode(rewrite.node().String("mode", ""));
  if (mode == "bilinear" || mode == "bicubic") rewrite.node().SetString("mode", mode.substr(2));
  return absl::OkStatus();
}

absl::Status GridSampleDown(Rewrite& rewrite) {
  if (rewrite.types().Rank(rewrite.input(0)).value_or(4) != 4) {
    return rewrite.Refuse("its input is not 4-D");
  }
  const std::string mode(rewrite.node().String("mode", ""));
  if (mode == "linear" || mode == "cubic") rewrite.node().SetString("mode", "bi" + mode);
  return absl::OkStatus();
}

constexpr auto kRules = std::to_array<OpsetRule>({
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

std::span<const OpsetRule> SamplingRules() { return kRules; }

}  // namespace onnxmill
