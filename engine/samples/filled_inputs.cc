#include "engine/samples/filled_inputs.h"

#include <algorithm>
#include <map>
#include <string>

#include "engine/ir/types.h"
#include "engine/runtime/sample_types.h"
#include "engine/samples/roles.h"

namespace onnxmill {
namespace {

constexpr uint64_t kMostFilledValues = uint64_t{1} << 28;

// What a sample's tensors say about the sizes of the others.
struct GivenSizes {
  std::map<std::string, int64_t> by_name;
  Ints tokens;  // The dims of its main input.
  int64_t past = 0;
};

GivenSizes SizesOf(std::span<const ModelInput> inputs, const Feeds& given) {
  GivenSizes sizes;
  for (const ModelInput& input : inputs) {
    const auto feed = std::ranges::find(given, input.name, &NamedValue::name);
    if (feed == given.end()) continue;
    const std::span<const int64_t> dims = feed->parts.front().dims();
    for (int axis = 0; input.shape && axis < input.shape->dim_size(); ++axis) {
      const std::string_view name = SymbolOf(input.shape->dim(axis));
      if (!name.empty()) sizes.by_name.emplace(name, dims[axis]);
    }
    if (!FollowsFromOtherInputs(input.role) && sizes.tokens.empty()) {
      sizes.tokens.assign(dims.begin(), dims.end());
    }
    if (input.role == v1::ROLE_CACHE && dims.size() > 1 && sizes.past == 0) {
      sizes.past = dims[dims.size() - 2];
    }
  }
  return sizes;
}

std::optional<int64_t> SizeOf(const ModelInput& input, int axis, const GivenSizes& sizes) {
  const DeclaredDim& dim = input.shape->dim(axis);
  if (const std::optional<int64_t> fixed = FixedSize(dim)) return fixed;
  const std::string name(SymbolOf(dim));
  const int rank = input.shape->dim_size();
  const bool is_batch = RoleOfAxis(name) == AxisRole::kBatch || (axis == 0 && rank > 1);
  if (input.role == v1::ROLE_CACHE && !is_batch && axis == rank - 2) return sizes.past;
  if (sizes.by_name.contains(name)) return sizes.by_name.at(name);
  if (sizes.tokens.empty()) return std::nullopt;
  if (is_batch || input.is_fed_back) return sizes.tokens.front();
  if (input.role == v1::ROLE_CACHE) {
    return RoleOfAxis(name) == AxisRole::kPastLength ? std::optional(sizes.past) : std::nullopt;
  }
  if (rank > 2) return std::nullopt;
  const int64_t length = sizes.tokens[std::min<size_t>(1, sizes.tokens.size() - 1)];
  return input.role == v1::ROLE_MASK ? sizes.past + length : length;
}

}  // namespace

std::optional<Tensor> FillIn(const ModelInput& input, std::span<const ModelInput> inputs,
                             const Feeds& given) {
  const v1::Role role = input.role;
  if (!FollowsFromOtherInputs(role) && !input.is_fed_back) return std::nullopt;
  const GivenSizes sizes = SizesOf(inputs, given);
  Ints dims = input.shape ? Ints() : sizes.tokens;
  for (int axis = 0; input.shape && axis < input.shape->dim_size(); ++axis) {
    const std::optional<int64_t> size = SizeOf(input, axis, sizes);
    if (!size) return std::nullopt;
    dims.push_back(*size);
  }
  // A mask of an image, or one that is added to scores, is not all ones.
  const bool is_plain_mask = dims.size() <= 2;
  const uint64_t count = ElementCount(dims).value_or(kMostFilledValues);
  if (count >= kMostFilledValues || (role == v1::ROLE_MASK && !is_plain_mask)) {
    return std::nullopt;
  }

  Ints values(count, role == v1::ROLE_MASK ? 1 : 0);
  if (input.type == DataType::kBool && role == v1::ROLE_CACHE) {
    std::ranges::fill(values, sizes.past > 0 ? 1 : 0);
  }
  for (uint64_t i = 0; role == v1::ROLE_POSITIONS && i < count; ++i) {
    values[i] = sizes.past + static_cast<int64_t>(dims.empty() ? 0 : i % dims.back());
  }
  return WithNumberType(Tensor::OfInts(values, dims), input.type);
}

const ModelInput* FillInTheRest(std::span<const ModelInput> inputs, Feeds& feeds) {
  const Feeds given = feeds;
  for (const ModelInput& input : inputs) {
    if (input.has_default || std::ranges::count(given, input.name, &NamedValue::name) > 0) continue;
    std::optional<Tensor> filled = FillIn(input, inputs, given);
    if (!filled) return &input;
    feeds.push_back({input.name, {*std::move(filled)}});
  }
  return nullptr;
}

}  // namespace onnxmill
