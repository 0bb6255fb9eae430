// Rounds the activations of a model that runs in float32 in some other way, as they are made.
//
// ONNX Runtime's CPU provider computes most float16 in float32, and rounds only now and then. So it
// hides an overflow that a GPU would hit.

#pragma once

#include <cstdint>
#include <span>

#include "engine/tensor/data_type.h"

namespace onnxmill {

struct Overflow {
  float peak = 0;  // The largest magnitude that overflowed, or 0.
  // Whether that was more than a few masks of -65504 add up to.
  bool went_past_masks = false;

  void serialize(auto& archive) { archive(peak, went_past_masks); }
};

// Rounds to `type`, infinities included.
void RoundAsADeviceWould(std::span<float> values, DataType type, Overflow& overflow);

// Moves each value by a few units in the last place of its type, as another order of arithmetic
// would. Numbers of few digits stay, since arithmetic on those is exact.
void Dither(std::span<float> values, DataType type, uint32_t& random_state);

}  // namespace onnxmill
