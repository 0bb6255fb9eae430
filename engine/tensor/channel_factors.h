// Factors for the input channels of weights that are about to be rounded in blocks. An active
// channel with small weights is scaled up, so that it gets finer steps; its input is scaled down.

#pragma once

#include <span>
#include <vector>

#include "engine/tensor/quantizer.h"

namespace onnxmill {

// For matrices that share an input, whose channels have this importance. Their median is 1.
absl::StatusOr<std::vector<float>> ChannelFactorsFor(std::span<const QuantizeJob> jobs,
                                                     std::span<const float> importance);

}  // namespace onnxmill
