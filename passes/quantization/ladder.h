// Orders the ways to give each of many parts one of its options, from the cheapest to the harmless.

#pragma once

#include <cstddef>
#include <span>
#include <vector>

namespace onnxmill {

// Both add up over the parts.
struct LadderOption {
  double cost;
  double harm;
};

// The index of an option for each part.
using Rung = std::vector<size_t>;

// No choice has both less cost and less harm than a rung. The first is the cheapest of all, and the
// last has the least harm. Each other has the least harm for about 3% more than the one before, of
// a whole that includes `fixed_cost`. So their number does not grow with that of the parts.
std::vector<Rung> LadderOf(std::span<const std::vector<LadderOption>> parts, double fixed_cost);

}  // namespace onnxmill
