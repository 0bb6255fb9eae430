// SIMD loops over a block of values, dispatched at run time to the best that the CPU has.

#pragma once

#include <cstdint>
#include <span>

namespace onnxmill {

inline constexpr float kMaxFloat16 = 65504.0F;
inline constexpr float kMinNormalFloat16 = 0x1p-14F;

// The bits of the largest absolute value; 0 for no values. As integers these order like the floats,
// with infinity above every finite value and NaN above that.
uint32_t MaxMagnitudeBits(std::span<const float> values);

// Whether every value is finite and survives a round trip through float16.
bool IsExactInFloat16(std::span<const float> values);

// Writes 2 bytes for each value to `out`, which need not be aligned. Rounds to nearest, ties to
// even. Finite values stay finite, saturating at kMaxFloat16; a NaN becomes 0x7E00 with its sign.
void ConvertToFloat16(std::span<const float> values, char* out);

// The largest magnitude below `limit`; NaN does not count.
float LargestBelow(std::span<const float> values, float limit);

}  // namespace onnxmill
