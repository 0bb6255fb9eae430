#include "passes/quantization/grids.h"

#include <algorithm>
#include <cmath>
#include <random>
#include <vector>

#include "gtest/gtest.h"

namespace onnxmill {
namespace {

constexpr Interval kAllUseful = {-INFINITY, INFINITY};

Histogram HistogramOf(std::span<const float> values) {
  Histogram histogram;
  for (size_t at = 0; at < values.size(); at += 1000) {
    histogram.Add(values.subspan(at, std::min<size_t>(1000, values.size() - at)));
  }
  return histogram;
}

struct GridCase {
  std::vector<float> values;
  bool is_symmetric;
  Interval useful;
  float scale;
  int zero;
};

TEST(ChooseGrid, TheWholeRangeTakesInZeroAndLeavesOutWhatItsReaderIgnores) {
  for (const GridCase& it : std::vector<GridCase>{{{-55, 200}, false, kAllUseful, 1, 55},
                                                  {{100, 510}, false, kAllUseful, 2, 0},
                                                  {{-510, -100}, false, kAllUseful, 2, 255},
                                                  {{-254, 3}, true, kAllUseful, 2, 0},
                                                  {{-1000, 51}, false, {0, INFINITY}, 0.2F, 0},
                                                  {{-9, 100}, false, {0, 6}, 6.0F / 255, 0}}) {
    const Grid grid =
        ChooseGrid(HistogramOf(it.values), {RangeMethod::kMinMax, it.is_symmetric}, it.useful);
    EXPECT_FLOAT_EQ(grid.scale, it.scale) << it.values.front();
    EXPECT_EQ(grid.zero, it.zero) << it.values.front();
  }
}

TEST(ChooseGrid, EachMethodDoesWhatItSaysAndKnowsItsError) {
  // The tail of an exponential distribution: 1 value in 100,000 is past 11.5.
  std::vector<float> values(400'000);
  for (size_t i = 0; i < values.size(); ++i) {
    values[i] = -std::log((static_cast<float>(i) + 0.5F) / static_cast<float>(values.size()));
  }
  std::ranges::shuffle(values, std::mt19937(1));
  const auto error = [&](float scale) {
    double sum = 0;
    for (const float it : values) {
      const double miss = (std::min(std::nearbyint(it / scale), 255.0F) * scale) - it;
      sum += miss * miss;
    }
    return sum / static_cast<double>(values.size());
  };
  const Histogram histogram = HistogramOf(values);
  const auto choose = [&](RangeMethod method) {
    const Grid grid = ChooseGrid(histogram, {method, false}, kAllUseful);
    EXPECT_NEAR(grid.noise / error(grid.scale), 1, 0.1);
    return grid.scale;
  };
  EXPECT_NEAR(255 * choose(RangeMethod::kMinMax), std::log(800'000), 1e-3);
  EXPECT_NEAR(255 * choose(RangeMethod::kPercentile), 11.5, 0.6);
  double least = INFINITY;
  for (int end = 8; end <= 14; ++end) least = std::min(least, error(static_cast<float>(end) / 255));
  EXPECT_LT(error(choose(RangeMethod::kLeastError)), 1.02 * least);
}

}  // namespace
}  // namespace onnxmill
