// A layer's float32 weight, as what joins its input channels to its output channels, and its form
// in signed 8 bits with a scale for each output channel. Every function streams the weight.

#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "engine/tensor/payload.h"

namespace onnxmill {

struct ChannelMatrix {
  PayloadPtr floats;
  uint64_t rows;
  uint64_t columns;
  bool outputs_are_rows;
  // For filters: a row has `taps` values for each input channel of its group.
  uint64_t taps = 1;
  uint64_t groups = 1;
  // What the values of each input channel are multiplied by. Empty means 1.
  std::vector<float> factors;

  uint64_t outputs() const { return outputs_are_rows ? rows : columns; }
  uint64_t inputs() const { return outputs_are_rows ? columns / taps * groups : rows; }
};

// The largest magnitude and the sum of squares of each input channel. A NaN shows in the latter.
struct InputNorms {
  std::vector<float> largest;
  std::vector<double> squares;
};
absl::StatusOr<InputNorms> InputNormsOf(const ChannelMatrix& matrix);

// The largest magnitude of each output channel; infinity where it has a NaN.
absl::StatusOr<std::vector<float>> OutputPeaksOf(const ChannelMatrix& matrix);

// What rounding to `scales` does to the outputs, for inputs of these means and mean squares.
struct RoundingEffect {
  std::vector<float> shifts;  // Of the mean of each output channel.
  double noise = 0;           // The sum over the output channels of the variance that it adds.
  double weight_signal = 0;
  double weight_noise = 0;
  double max_error = 0;
};
absl::StatusOr<RoundingEffect> EffectOfRounding(const ChannelMatrix& matrix,
                                                std::span<const float> scales,
                                                std::span<const float> means,
                                                std::span<const float> variances);

// The values with their factors, and their int8 codes.
PayloadPtr ScaledFloats(ChannelMatrix matrix);
PayloadPtr Int8Codes(ChannelMatrix matrix, std::vector<float> scales);

}  // namespace onnxmill
