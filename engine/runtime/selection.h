#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include "engine/runtime/session.h"

namespace onnxmill {

// Some samples, for one run. There is at least one, and it may stand more than once.
struct Selection {
  std::vector<size_t> indices;
  std::vector<size_t> largest;  // Some of them: see LargestOf.
  std::function<absl::StatusOr<Feeds>(size_t index)> read;
};

// What the memory of a run follows from.
struct FeedSizes {
  explicit FeedSizes(const Feeds& feeds);

  uint64_t bytes = 0;
  Ints dims;  // Those of the first few feeds, one after another.
};

// Those of `indices` whose runs may take the most memory. The first has the most bytes. An
// attention grows with the square of one axis, so for each axis there is also the one with the most
// bytes times that size.
std::vector<size_t> LargestOf(std::span<const size_t> indices,
                              absl::FunctionRef<const FeedSizes&(size_t)> sizes_of);

// It keeps `all`, which is not empty, by reference.
Selection SelectionOf(const std::vector<Feeds>& all);

}  // namespace onnxmill
