// Chooses the grids of blocks of weights, so that the error is least where it matters most.

#pragma once

#include <cstddef>
#include <span>

namespace onnxmill {

// A value is (code - zero) * scale.
struct GridRules {
  float min_code;
  float max_code;
  bool is_symmetric;     // The zero is then the middle code.
  bool may_be_negative;  // Of a symmetric scale.

  float middle() const { return (max_code + 1) / 2; }
};

// `values` has a row of `blocks` values for each entry of `importance`, so each block is a column.
// A squared error counts as much as the importance of its row. The grid of a block's whole range is
// among those that are tried, and a block of zeros gets the scale 0.
void SearchGrids(const float* values, size_t blocks, std::span<const float> importance,
                 const GridRules& rules, float* scales, float* zeros);

}  // namespace onnxmill
