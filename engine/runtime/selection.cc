#include "engine/runtime/selection.h"

#include <algorithm>
#include <numeric>

namespace onnxmill {
namespace {

constexpr size_t kMostComparedAxes = 16;

}  // namespace

FeedSizes::FeedSizes(const Feeds& feeds) {
  for (const NamedValue& feed : feeds) {
    for (const Tensor& part : feed.parts) {
      bytes += part.byte_size();
      if (dims.size() >= kMostComparedAxes) continue;
      dims.insert(dims.end(), part.dims().begin(), part.dims().end());
    }
  }
}

std::vector<size_t> LargestOf(std::span<const size_t> indices,
                              absl::FunctionRef<const FeedSizes&(size_t)> sizes_of) {
  std::vector<size_t> largest = {
      std::ranges::max(indices, {}, [&](size_t it) { return sizes_of(it).bytes; })};
  for (size_t axis = 0; axis < sizes_of(largest.front()).dims.size(); ++axis) {
    const size_t index = std::ranges::max(indices, {}, [&](size_t it) {
      const FeedSizes& sizes = sizes_of(it);
      const int64_t size = axis < sizes.dims.size() ? sizes.dims[axis] : 0;
      return std::pair(static_cast<double>(sizes.bytes) * static_cast<double>(size), sizes.bytes);
    });
    if (std::ranges::count(largest, index) == 0) largest.push_back(index);
  }
  return largest;
}

Selection SelectionOf(const std::vector<Feeds>& all) {
  const std::vector<FeedSizes> sizes(all.begin(), all.end());
  std::vector<size_t> indices(all.size());
  std::iota(indices.begin(), indices.end(), 0);
  return {indices, LargestOf(indices, [&](size_t it) -> const FeedSizes& { return sizes[it]; }),
          [&all](size_t index) { return all[index]; }};
}

}  // namespace onnxmill
