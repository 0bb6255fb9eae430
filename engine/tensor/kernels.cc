#include "engine/tensor/kernels.h"

#include <algorithm>
#include <bit>
#include <cmath>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engine/tensor/kernels.cc"
#include "hwy/foreach_target.h"  // Includes this file once for each instruction set.
#include "hwy/highway.h"

HWY_BEFORE_NAMESPACE();
namespace onnxmill::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

constexpr int32_t kInfinityBits = 0x7F80'0000;
constexpr int32_t kMaxFloat16Bits = std::bit_cast<int32_t>(kMaxFloat16);

using Floats = hn::ScalableTag<float>;
using Bits = hn::RebindToSigned<Floats>;
using Halves = hn::Rebind<hwy::float16_t, Floats>;
using HalfBits = hn::RebindToSigned<Halves>;

HWY_INLINE hn::Vec<Bits> MagnitudeBits(hn::Vec<Floats> v) {
  return hn::And(hn::BitCast(Bits(), v), hn::Set(Bits(), 0x7FFF'FFFF));
}

// Instruction sets differ on overflow and on a NaN's payload, so neither is left to DemoteTo.
HWY_INLINE hn::Vec<HalfBits> ToHalves(hn::Vec<Floats> v) {
  const Bits d;
  const auto magnitude = MagnitudeBits(v);
  const auto limited = hn::IfThenElse(hn::Lt(magnitude, hn::Set(d, kInfinityBits)),
                                      hn::Min(magnitude, hn::Set(d, kMaxFloat16Bits)), magnitude);
  const auto sign = hn::Xor(hn::BitCast(d, v), magnitude);
  const HalfBits h;
  const auto halves =
      hn::BitCast(h, hn::DemoteTo(Halves(), hn::BitCast(Floats(), hn::Or(limited, sign))));
  const auto is_nan = hn::Gt(hn::And(halves, hn::Set(h, 0x7FFF)), hn::Set(h, 0x7C00));
  return hn::AndNot(hn::IfThenElseZero(is_nan, hn::Set(h, 0x01FF)), halves);
}

// Non-zero in the lanes that float16 cannot hold.
HWY_INLINE hn::Vec<Bits> Inexact(hn::Vec<Floats> v) {
  const Bits d;
  const auto back = hn::PromoteTo(Floats(), hn::DemoteTo(Halves(), v));
  const auto too_large = hn::Gt(MagnitudeBits(v), hn::Set(d, kMaxFloat16Bits));
  return hn::Or(hn::Xor(hn::BitCast(d, v), hn::BitCast(d, back)), hn::VecFromMask(d, too_large));
}

uint32_t MaxMagnitudeBitsImpl(const float* values, size_t count) {
  const Floats d;
  const size_t lanes = hn::Lanes(d);
  auto largest = hn::Zero(Bits());
  size_t i = 0;
  HWY_UNROLL(4)
  for (; i + lanes <= count; i += lanes) {
    largest = hn::Max(largest, MagnitudeBits(hn::LoadU(d, values + i)));
  }
  largest = hn::Max(largest, MagnitudeBits(hn::LoadN(d, values + i, count - i)));
  return hn::ReduceMax(Bits(), largest);
}

bool IsExactInFloat16Impl(const float* values, size_t count) {
  const Floats d;
  const size_t lanes = hn::Lanes(d);
  auto inexact = hn::Zero(Bits());
  size_t i = 0;
  for (; i + lanes <= count; i += lanes) {
    inexact = hn::Or(inexact, Inexact(hn::LoadU(d, values + i)));
  }
  inexact = hn::Or(inexact, Inexact(hn::LoadN(d, values + i, count - i)));
  return hn::AllTrue(Bits(), hn::Eq(inexact, hn::Zero(Bits())));
}

void ConvertToFloat16Impl(const float* values, size_t count, uint8_t* out) {
  const Floats d;
  const hn::Repartition<uint8_t, Halves> bytes;
  const size_t lanes = hn::Lanes(d);
  size_t i = 0;
  HWY_UNROLL(2)
  for (; i + lanes <= count; i += lanes) {
    hn::StoreU(hn::BitCast(bytes, ToHalves(hn::LoadU(d, values + i))), bytes, out + (2 * i));
  }
  const auto tail = ToHalves(hn::LoadN(d, values + i, count - i));
  hn::StoreN(hn::BitCast(bytes, tail), bytes, out + (2 * i), 2 * (count - i));
}

}  // namespace
}  // namespace onnxmill::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace onnxmill {

HWY_EXPORT(MaxMagnitudeBitsImpl);
HWY_EXPORT(IsExactInFloat16Impl);
HWY_EXPORT(ConvertToFloat16Impl);

uint32_t MaxMagnitudeBits(std::span<const float> values) {
  return HWY_DYNAMIC_DISPATCH(MaxMagnitudeBitsImpl)(values.data(), values.size());
}

float LargestBelow(std::span<const float> values, float limit) {
  float largest = std::bit_cast<float>(MaxMagnitudeBits(values));
  if (largest < limit) return largest;
  largest = 0;
  for (const float value : values) {
    if (std::abs(value) < limit) largest = std::max(largest, std::abs(value));
  }
  return largest;
}

bool IsExactInFloat16(std::span<const float> values) {
  return HWY_DYNAMIC_DISPATCH(IsExactInFloat16Impl)(values.data(), values.size());
}

void ConvertToFloat16(std::span<const float> values, char* out) {
  HWY_DYNAMIC_DISPATCH(ConvertToFloat16Impl)(values.data(), values.size(),
                                             reinterpret_cast<uint8_t*>(out));
}

}  // namespace onnxmill
#endif
