// Chooses the grids of blocks of weights, so that the error is least where it matters most.

#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <span>

#include "engine/tensor/quantizer.h"

namespace onnxmill {

// A value is (code - zero) * scale.
struct GridRules {
  float min_code;
  float max_code;
  bool is_symmetric;     // The zero is then the middle code.
  bool may_be_negative;  // Of a symmetric scale.

  static GridRules Of(const QuantizeJob& job) {
    const bool is_plain = job.layout == CodeLayout::kPlain;
    // Accelerators expect plain int8 to leave -128 unused, and TensorRT refuses a negative scale.
    return {.min_code = job.symmetric && is_plain && job.bits == 8 ? 1.0F : 0.0F,
            .max_code = static_cast<float>((1 << job.bits) - 1),
            .is_symmetric = job.symmetric,
            .may_be_negative = !is_plain};
  }

  float middle() const { return (max_code + 1) / 2; }
  // The scale of the grid that just spans a range, which takes in 0.
  float ScaleFor(float low, float high) const {
    if (!is_symmetric) return static_cast<float>((static_cast<double>(high) - low) / max_code);
    // The extreme takes the lowest code, which has no counterpart, so none is wasted.
    if (may_be_negative) return (high > -low ? high : low) / -middle();
    return std::max(high / (max_code - middle()), low / (min_code - middle()));
  }
  float ZeroFor(float low, float scale) const {
    return is_symmetric ? middle() : std::min(std::nearbyint(-low / scale), max_code);
  }
};

// `values` has a row of `blocks` values for each entry of `importance`, so each block is a column.
// A squared error counts as much as the importance of its row. The grid of a block's whole range is
// among those that are tried, and a block of zeros gets the scale 0.
void SearchGrids(const float* values, size_t blocks, std::span<const float> importance,
                 const GridRules& rules, float* scales, float* zeros);

}  // namespace onnxmill
