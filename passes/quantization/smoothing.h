// A few channels of an activation are often far larger than the rest, and take up its whole grid.
// Dividing those channels, and multiplying the weights that read them, moves the trouble to where
// each output channel has a grid of its own.

#pragma once

#include <span>

#include "engine/tensor/channel_statistics.h"
#include "passes/quantization/integer_layers.h"

namespace onnxmill {

// The factor for each channel of the one input of `readers`, at the strength that gives their
// outputs the least error. Empty if none is worth the multiplication. Weight codes go up to
// `max_code`.
absl::StatusOr<Floats> ChooseFactors(IntegerLayers readers, const ChannelStatistics& input,
                                     int max_code);

// The mean squared error of each channel, in its own units, when the channels are divided by
// `factors` and share one grid of their whole range. Empty factors mean 1.
std::vector<double> RoundingNoise(const ChannelStatistics& input, std::span<const float> factors);

}  // namespace onnxmill
