#include "engine/verify/emulation.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "engine/tensor/float_cast.h"
#include "engine/tensor/kernels.h"

namespace onnxmill {

void RoundAsADeviceWould(std::span<float> values, DataType type, Overflow& overflow) {
  // Halfway from 65504 to the next power of two.
  constexpr float kRoundsToInfinity = 65520;
  constexpr size_t kCachedValues = 8192;
  for (size_t at = 0; type != DataType::kFloat && at < values.size(); at += kCachedValues) {
    const std::span<float> block = values.subspan(at, std::min(kCachedValues, values.size() - at));
    if (type == DataType::kFloat16 && LargestBelow(block, INFINITY) >= kRoundsToInfinity) {
      for (float& value : block) {
        if (!std::isfinite(value) || std::abs(value) < kRoundsToInfinity) continue;
        overflow.peak = std::max(overflow.peak, std::abs(value));
        overflow.went_past_masks |= value > 0 || value < -3.5F * kMaxFloat16;
        value = std::copysign(INFINITY, value);
      }
    }
    FloatFormat::Of(type)->Round(block);
  }
}

void Dither(std::span<float> values, DataType type, uint32_t& random_state) {
  constexpr uint32_t kLowBits = 0xFF;
  const float most =
      type == DataType::kFloat ? 0x1p-21F : (type == DataType::kFloat16 ? 0x1p-11F : 0x1p-8F);
  for (float& value : values) {
    random_state = (random_state * 1'664'525) + 1'013'904'223;
    const float noise = static_cast<float>(static_cast<int32_t>(random_state)) * 0x1p-31F;
    if ((std::bit_cast<uint32_t>(value) & kLowBits) != 0 && std::abs(value) < 1e30F) {
      value += value * most * noise;
    }
  }
}

}  // namespace onnxmill
