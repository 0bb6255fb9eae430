#include "engine/tensor/error_feedback.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <random>

#include "tests/support/protos.h"
#include "tests/support/sandbox.h"
#include "tests/support/status.h"

namespace onnxmill {
namespace {

using Square = std::vector<std::vector<double>>;

Square Inverse(Square matrix) {
  for (size_t k = 0; k < matrix.size(); ++k) {
    const double pivot = std::exchange(matrix[k][k], 1);
    for (double& value : matrix[k]) value /= pivot;
    for (size_t i = 0; i < matrix.size(); ++i) {
      const double factor = i != k ? std::exchange(matrix[i][k], 0) : 0;
      for (size_t j = 0; j < matrix.size(); ++j) matrix[i][j] -= factor * matrix[k][j];
    }
  }
  return matrix;
}

// One output's weights rounded to whole numbers by the method's definition: each error is spread by
// a row of the inverse Hessian, from which that channel is then eliminated.
std::vector<double> RoundedByDefinition(std::vector<double> weights, const Square& hessian) {
  std::vector<size_t> order(weights.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, std::greater(), [&](size_t i) { return hessian[i][i]; });
  Square inverse = Inverse(hessian);
  for (const size_t k : order) {
    const std::vector<double> row = inverse[k];
    const double error = (weights[k] - std::nearbyint(weights[k])) / row[k];
    for (size_t i = 0; i < weights.size(); ++i) {
      weights[i] -= error * row[i];
      for (size_t j = 0; j < weights.size(); ++j) inverse[i][j] -= row[i] * row[j] / row[k];
    }
  }
  return weights;
}

TEST(ErrorFeedback, RoundsAsTheDefinitionOfGptqDoes) {
  constexpr float kDamping = 0.1F;
  constexpr size_t kOutputs = 3;
  // The larger ones have more channels than are rounded at a time.
  for (const size_t channels : {1, 5, 70, 96, 200}) {
    std::mt19937 random(channels);
    const auto draw = [&] { return (static_cast<float>(random() % 2001) / 250) - 4; };
    Hessian hessian(channels);
    Square exact(channels, std::vector<double>(channels));
    for (int sample = 0; sample < 100; ++sample) {
      std::vector<float> row(channels);
      for (float walk = 0; float& value : row) value = walk = (0.8F * walk) + draw();
      hessian.Add(row);
      for (size_t i = 0; i < channels * channels; ++i) {
        exact[i / channels][i % channels] += double{row[i / channels]} * row[i % channels];
      }
    }
    double trace = 0;
    for (size_t i = 0; i < channels; ++i) trace += exact[i][i];
    for (size_t i = 0; i < channels; ++i) {
      exact[i][i] += kDamping * trace / static_cast<double>(channels);
    }

    std::vector<float> weights(channels * kOutputs);
    std::ranges::generate(weights, [&] { return draw() + 0.001F; });
    std::vector<float> rounded(weights.size());
    const std::optional<ErrorFeedback> feedback = ErrorFeedback::Of(hessian, kDamping);
    ASSERT_TRUE(feedback.has_value());
    feedback->Round(
        weights, kOutputs, [&](size_t channel, std::span<const float> targets, float* restored) {
          for (size_t i = 0; i < kOutputs; ++i) {
            rounded[(channel * kOutputs) + i] = restored[i] = std::nearbyint(targets[i]);
          }
        });

    int moved = 0;
    for (size_t output = 0; output < kOutputs; ++output) {
      std::vector<double> own(channels);
      for (size_t i = 0; i < channels; ++i) own[i] = weights[(i * kOutputs) + output];
      const std::vector<double> expected = RoundedByDefinition(own, exact);
      for (size_t i = 0; i < channels; ++i) {
        EXPECT_NEAR(rounded[(i * kOutputs) + output], expected[i], 1e-6) << channels << " " << i;
        moved += rounded[(i * kOutputs) + output] != std::nearbyint(own[i]) ? 1 : 0;
      }
    }
    EXPECT_GE(moved, channels / 5);
  }
}

TEST(ErrorFeedback, HasNoneForInputsThatSayNothing) {
  Hessian hessian(2);
  EXPECT_FALSE(ErrorFeedback::Of(hessian, 0.1F).has_value());
  hessian.Add(std::vector<float>{1, 1});
  EXPECT_FALSE(ErrorFeedback::Of(hessian, 0).has_value());
  EXPECT_TRUE(ErrorFeedback::Of(hessian, 0.1F).has_value());
}

TEST(Hessian, HasTheSameBitsHoweverItsRowsArriveOnAnyThreads) {
  constexpr size_t kChannels = 201;
  const std::vector<float> rows = Noise(700 * kChannels);
  Hessian whole(kChannels);
  whole.Add(rows, 0.25F, 1);
  whole.Flush(1);
  double expected = 0;
  for (size_t at = 0; at < rows.size(); at += kChannels) {
    expected += 0.25 * rows[at + 3] * rows[at + 200];
  }
  EXPECT_NEAR(whole.at(3, 200), expected, 1e-5 * whole.at(3, 3));

  const Sandbox sandbox;
  Spill spill(sandbox / "spill");
  Hessian parts(kChannels);
  for (size_t at = 0; at < rows.size(); at += 100 * kChannels) {
    parts.Add(std::span(rows).subspan(at, 100 * kChannels), 0.25F, 3);
    Must(parts.SetAside(spill));
    Must(parts.TakeBack());
  }
  parts.Flush(3);
  ASSERT_TRUE(whole.Factor(1));
  ASSERT_TRUE(parts.Factor(3));
  for (size_t column = 0; column < kChannels; ++column) {
    for (size_t row = 0; row <= column; ++row) {
      ASSERT_EQ(whole.at(row, column), parts.at(row, column));
    }
  }
}

}  // namespace
}  // namespace onnxmill
