// SIMD loops that round values to fewer bits, restore them, and measure the difference.

#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "engine/tensor/loss.h"

namespace onnxmill {

inline constexpr float kMaxBfloat16 = 0x1.FEp127F;

// As ConvertToFloat16 does. A NaN becomes 0x7FC0 with its sign.
void ConvertToBfloat16(std::span<const float> values, char* out);

// These read 2 bytes for each value from `in`, which need not be aligned.
void WidenFloat16(const char* in, std::span<float> values);
void WidenBfloat16(const char* in, std::span<float> values);

// Finite values beyond `limit` count as clamped. Sums are float32, so keep to a few thousand
// values.
Loss MeasureLoss(std::span<const float> values, const float* restored, float limit);

// Widens low[i] and high[i] to take in values[i].
void WidenRanges(std::span<const float> values, float* low, float* high);
// Widens low[i] and high[i] to take in the i-th run of `run` values. The last may be shorter.
void WidenRunRanges(std::span<const float> values, size_t run, float* low, float* high);

// codes[i] is the nearest integer to values[i] / scales[i] + zeros[i] from 0 to `max_code`, and
// restored[i] is what it stands for. No scale may be 0.
void Quantize(std::span<const float> values, const float* scales, const float* zeros,
              float max_code, uint8_t* codes, float* restored);

// out[i] = low[i] | high[i] << 4, for codes of 4 bits.
void JoinNibbles(std::span<const uint8_t> low, const uint8_t* high, uint8_t* out);
// The same for neighbours: out[i] = codes[2i] | codes[2i + 1] << 4. An odd last code stands alone.
void PackNibbles(std::span<const uint8_t> codes, uint8_t* out);

}  // namespace onnxmill
