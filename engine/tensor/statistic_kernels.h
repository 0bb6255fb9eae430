// SIMD loops that sum values up. Sums are float32, so keep to some thousand values.

#pragma once

#include <span>

namespace onnxmill {

// The range takes in 0. With a NaN or an infinity among the values, `squares` is not finite.
struct Moments {
  float low = 0;
  float high = 0;
  float sum = 0;
  float squares = 0;
};

Moments MomentsOf(std::span<const float> values);

// sums[i] += values[i], and squares[i] += values[i] squared.
void AddToSums(std::span<const float> values, float* sums, float* squares);

}  // namespace onnxmill
