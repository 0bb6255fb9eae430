#include "engine/tensor/histogram.h"

#include <cmath>
#include <random>

#include "gtest/gtest.h"

namespace onnxmill {
namespace {

TEST(Histogram, TellsTheTailsAndTheErrorOfAGridAtAnyScale) {
  std::mt19937 random(1);
  for (const float scale : {1e-3F, 1.0F, 1e4F}) {
    std::normal_distribution<float> normal(scale, scale);
    std::vector<float> values(200'000);
    for (float& value : values) value = normal(random);
    Histogram histogram;
    histogram.Add(values);
    EXPECT_EQ(histogram.range().high, std::ranges::max(values));
    const Interval range = histogram.Trimmed(0.01);
    EXPECT_NEAR(range.low / scale, 1 - 2.326, 0.1);
    EXPECT_NEAR(range.high / scale, 1 + 2.326, 0.2);

    const float step = range.width() / 15;
    double error = 0;
    for (const float value : values) {
      error +=
          std::pow(std::clamp(std::round(value / step) * step, range.low, range.high) - value, 2);
    }
    error /= static_cast<double>(values.size());
    EXPECT_NEAR(histogram.ErrorOn(range, step), error, 0.15 * error);
  }
}

}  // namespace
}  // namespace onnxmill
