#include "passes/quantization/grids.h"

#include <algorithm>
#include <cmath>

namespace onnxmill {
namespace {

constexpr double kRareShare = 1e-5;
constexpr float kSteps = 255;

Interval Covering(Interval range, bool is_symmetric) {
  const float reach = std::max(-range.low, range.high);
  return is_symmetric ? Interval{-reach, reach} : range;
}

// Moves one end at a time towards 0. `useful` is where values are clamped anyway.
Interval LeastErrorRange(const Histogram& values, Interval range, Interval useful,
                         bool is_symmetric) {
  constexpr int kTries = 40;
  constexpr float kShrink = 0.95F;
  const auto error = [&](Interval it) {
    it = Covering(it, is_symmetric);
    return values.ErrorOn(it, it.width() / kSteps);
  };
  for (const auto end : {&Interval::high, &Interval::low, &Interval::high}) {
    if (range.*end == useful.*end) continue;
    double least = error(range);
    Interval tried = range;
    for (int i = 0; i < kTries; ++i) {
      tried.*end *= kShrink;
      if (is_symmetric) {
        tried = {std::max(range.low, -std::abs(tried.*end)),
                 std::min(range.high, std::abs(tried.*end))};
      }
      if (const double found = error(tried); found < least) {
        least = found;
        range = tried;
      }
    }
  }
  return range;
}

}  // namespace

Grid ChooseGrid(const Histogram& values, GridChoice choice, Interval useful) {
  const auto within_use = [&](Interval it) {
    return Interval{std::max(it.low, useful.low), std::min(it.high, useful.high)};
  };
  const Interval whole = within_use(values.range());
  Interval range = whole;
  if (choice.method == RangeMethod::kPercentile) {
    range = within_use(values.Trimmed(kRareShare));
  }
  if (choice.method == RangeMethod::kLeastError) {
    range = LeastErrorRange(values, whole, useful, choice.is_symmetric);
  }
  // Next to all values are 0 then, and the rest are what matters.
  if (range.width() < whole.width() / kSteps) range = whole;
  if (range.width() == 0) range = values.range();

  range = Covering(range, choice.is_symmetric);
  Grid grid = {.scale = range.width() / (choice.is_symmetric ? kSteps - 1 : kSteps)};
  if (!choice.is_symmetric) {
    grid.zero =
        static_cast<uint8_t>(std::min(std::ceil((-range.low / grid.scale) - 0.01F), kSteps));
  }
  // Clamping what the reader ignores is no error.
  grid.noise = values.ErrorOn({range.low <= useful.low ? -INFINITY : range.low,
                               range.high >= useful.high ? INFINITY : range.high},
                              grid.scale);
  return grid;
}

}  // namespace onnxmill
