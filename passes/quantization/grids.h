// The 8-bit grid of an activation.

#pragma once

#include <cstdint>

#include "engine/tensor/histogram.h"

namespace onnxmill {

// A value is (code - zero) * scale. Codes are unsigned, or else signed with a zero of 0.
struct Grid {
  float scale;
  uint8_t zero;
  double noise;  // The mean squared error that it gives the values it was chosen for.
};

enum class RangeMethod : uint8_t { kMinMax, kPercentile, kLeastError };

struct GridChoice {
  RangeMethod method;
  bool is_symmetric;
};

// The value's reader gives the same result for everything beyond `useful`.
Grid ChooseGrid(const Histogram& values, GridChoice choice, Interval useful);

}  // namespace onnxmill
