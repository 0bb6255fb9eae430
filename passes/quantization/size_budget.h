// Spends a size on 8 bits for the weights where they help most.

#pragma once

#include <span>

#include "passes/quantization/weight_plan.h"

namespace onnxmill {

// Refuses a size that the weights pass as they are planned. It reads none of them.
absl::Status CheckSizeIsInReach(const Model& model, std::span<const SharedWeight> weights,
                                const WeightSettings& settings, uint64_t max_size, Spill& spill);

// Widens those with the most harm for each byte that it adds. They are then to be rounded again.
absl::Status WidenToSize(const Model& model, std::span<SharedWeight> weights,
                         const WeightSettings& settings, uint64_t max_size, Spill& spill);

}  // namespace onnxmill
