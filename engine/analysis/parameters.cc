#include "engine/analysis/parameters.h"

#include <algorithm>
#include <limits>
#include <numeric>

namespace onnxmill {

Ints AxesFrom(int64_t first, int64_t end) {
  Ints axes(std::max<int64_t>(end - first, 0));
  std::iota(axes.begin(), axes.end(), first);
  return axes;
}

std::optional<int64_t> AxisOf(int64_t axis, std::optional<int64_t> rank) {
  if (axis < 0) axis += rank.value_or(0);
  return axis >= 0 && axis < rank.value_or(kMaxDims) ? std::optional(axis) : std::nullopt;
}

std::optional<Dims> ListOf(const Node& node, std::string_view name, size_t index,
                           const Analysis& analysis) {
  if (const Value* input = node.optional_input(index)) return analysis.Of(input).content;
  const Ints ints = node.Ints(name);
  return Dims(ints.begin(), ints.end());
}

std::optional<Ints> AxesOf(const Node& node, size_t index, std::optional<int64_t> rank,
                           const Analysis& analysis) {
  const std::optional<Dims> list = ListOf(node, "axes", index, analysis);
  if (!list) return std::nullopt;
  Ints axes;
  for (const Dim entry : *list) {
    const auto axis = entry.is_number() ? AxisOf(*entry.number(), rank) : std::nullopt;
    if (!axis || std::ranges::count(axes, *axis) > 0) return std::nullopt;
    axes.push_back(*axis);
  }
  return axes;
}

std::optional<Ints> PermOf(const Node& transpose, const Analysis& analysis) {
  const std::optional<int64_t> rank = analysis.Of(transpose.inputs()[0]).rank();
  Ints perm = transpose.Ints("perm");
  if (perm.empty()) {
    if (!rank) return std::nullopt;
    perm = AxesFrom(0, *rank);
    std::ranges::reverse(perm);
  }
  const bool is_valid = std::ssize(perm) <= kMaxDims &&
                        std::ranges::is_permutation(perm, AxesFrom(0, rank.value_or(perm.size())));
  return is_valid ? std::optional(perm) : std::nullopt;
}

std::optional<Dims> PadsOf(const Node& pad, const Analysis& analysis) {
  const std::optional<int64_t> rank = analysis.Of(pad.inputs()[0]).rank();
  std::optional<Dims> given = ListOf(pad, "pads", 1, analysis);
  if (!given || given->size() % 2 != 0) return std::nullopt;
  const size_t count = given->size() / 2;
  if (pad.optional_input(3) == nullptr) {
    return !rank || std::cmp_equal(count, *rank) ? given : std::nullopt;
  }
  const std::optional<Ints> axes = AxesOf(pad, 3, rank, analysis);
  if (!rank || !axes || axes->size() != count) return std::nullopt;
  Dims pads(2 * *rank, 0);
  for (size_t i = 0; i < count; ++i) {
    pads[(*axes)[i]] = (*given)[i];
    pads[(*axes)[i] + *rank] = (*given)[i + count];
  }
  return pads;
}

std::optional<std::vector<SliceAxis>> CutsOf(const Node& slice, const Analysis& analysis) {
  const std::optional<int64_t> rank = analysis.Of(slice.inputs()[0]).rank();
  const std::optional<Dims> starts = ListOf(slice, "starts", 1, analysis);
  const std::optional<Dims> ends = ListOf(slice, "ends", 2, analysis);
  std::optional<Ints> axes = AxesOf(slice, 3, rank, analysis);
  std::optional<Dims> steps = ListOf(slice, "steps", 4, analysis);
  if (!starts || !ends || !axes || !steps) return std::nullopt;
  const size_t count = starts->size();
  if (axes->empty()) axes = AxesFrom(0, static_cast<int64_t>(count));
  if (steps->empty()) steps->assign(count, 1);
  if (ends->size() != count || axes->size() != count || steps->size() != count) return std::nullopt;
  std::vector<SliceAxis> cuts;
  for (size_t i = 0; i < count; ++i) {
    const int64_t step = (*steps)[i].number().value_or(0);
    if (step == 0 || !AxisOf((*axes)[i], rank)) return std::nullopt;
    cuts.push_back({(*axes)[i], (*starts)[i], (*ends)[i], step});
  }
  return cuts;
}

std::optional<Stretch> StretchOf(const SliceAxis& cut, Dim size) {
  if (!cut.start.is_number() || !cut.end.is_number() || !size.is_number()) return std::nullopt;
  const int64_t length = *size.number();
  if (length == 0) return Stretch{0, 0};
  const bool is_forward = cut.step > 0;
  // Going backwards, ONNX Runtime takes the largest integers for "to the front", and ONNX does not.
  if (!is_forward && *cut.end.number() >= std::numeric_limits<int32_t>::max()) return std::nullopt;
  const auto place = [&](Dim index, int64_t lowest) {
    const int64_t given = *index.number();
    return std::clamp(given < 0 ? given + length : given, lowest, is_forward ? length : length - 1);
  };
  const int64_t first = place(cut.start, 0);
  const int64_t span = place(cut.end, is_forward ? 0 : -1) - first;
  if (span == 0 || (span > 0) != is_forward) return Stretch{first, 0};
  return Stretch{first, 1 + ((span + (is_forward ? -1 : 1)) / cut.step)};
}

std::optional<int64_t> StartOnLastAxis(const Value& value, const Analysis& analysis) {
  const Node* node = value.producer();
  if (node == nullptr || !analysis.IsSound(*node)) return std::nullopt;
  const Facts& whole = analysis.Of(node->optional_input(0));
  if (!whole.size(-1) || !analysis.Of(&value).size(-1)) return std::nullopt;
  const int64_t last = *whole.rank() - 1;
  if (node->is("Split") && AxisOf(node->Int("axis", 0), whole.rank()) == last) {
    int64_t start = 0;
    for (const Value* earlier : node->outputs().first(value.output_index())) {
      const std::optional<int64_t> size = analysis.Of(earlier).size(-1);
      if (!size) return std::nullopt;
      start += *size;
    }
    return start;
  }
  const auto cuts = node->is("Slice") ? CutsOf(*node, analysis) : std::nullopt;
  if (!cuts || cuts->size() != 1 || cuts->front().axis != last || cuts->front().step != 1) {
    return std::nullopt;
  }
  const std::optional<Stretch> stretch = StretchOf(cuts->front(), whole.dims->back());
  return stretch ? std::optional(stretch->first) : std::nullopt;
}

}  // namespace onnxmill
