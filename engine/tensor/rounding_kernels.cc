#include "engine/tensor/rounding_kernels.h"

#include <algorithm>
#include <cmath>
#include <limits>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engine/tensor/rounding_kernels.cc"
#include "hwy/foreach_target.h"  // Includes this file once for each instruction set.
#include "hwy/highway.h"

HWY_BEFORE_NAMESPACE();
namespace onnxmill::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

using Floats = hn::ScalableTag<float>;

// Calls `step(d, i)` for whole vectors, then for single lanes.
template <typename Lane, typename Step>
HWY_INLINE void ForEachVector(size_t count, Step step) {
  const hn::ScalableTag<Lane> whole;
  size_t i = 0;
  for (; i + hn::Lanes(whole) <= count; i += hn::Lanes(whole)) step(whole, i);
  for (; i < count; ++i) step(hn::CappedTag<Lane, 1>(), i);
}

// Loads through bytes, which have no alignment.
template <typename Tag>
HWY_INLINE hn::Vec<Tag> LoadBytes(Tag d, const uint8_t* in) {
  return hn::BitCast(d, hn::LoadU(hn::Repartition<uint8_t, Tag>(), in));
}

void ConvertToBfloat16Impl(const float* values, size_t count, uint8_t* out) {
  ForEachVector<float>(count, [&](auto d, size_t i) HWY_ATTR {
    const hn::RebindToUnsigned<decltype(d)> u;
    const hn::Rebind<uint16_t, decltype(d)> halves;
    const hn::Repartition<uint8_t, decltype(halves)> bytes;
    const auto v = hn::LoadU(d, values + i);
    const auto magnitude = hn::And(hn::BitCast(u, v), hn::Set(u, 0x7FFF'FFFF));
    const auto sign = hn::Xor(hn::BitCast(u, v), magnitude);
    const auto odd = hn::And(hn::ShiftRight<16>(magnitude), hn::Set(u, 1));
    const auto nearest =
        hn::Min(hn::Add(magnitude, hn::Add(odd, hn::Set(u, 0x7FFF))), hn::Set(u, 0x7F7F'FFFF));
    const auto special = hn::IfThenElse(hn::Gt(magnitude, hn::Set(u, 0x7F80'0000)),
                                        hn::Set(u, 0x7FC0'0000), magnitude);
    const auto bits = hn::IfThenElse(hn::Lt(magnitude, hn::Set(u, 0x7F80'0000)), nearest, special);
    hn::StoreU(hn::BitCast(bytes, hn::TruncateTo(halves, hn::ShiftRight<16>(hn::Or(bits, sign)))),
               bytes, out + (2 * i));
  });
}

template <typename Half>
HWY_INLINE void Widen(const uint8_t* in, size_t count, float* values) {
  ForEachVector<float>(count, [&](auto d, size_t i) HWY_ATTR {
    const auto halves = LoadBytes(hn::Rebind<Half, decltype(d)>(), in + (2 * i));
    hn::StoreU(hn::PromoteTo(d, halves), d, values + i);
  });
}

void WidenFloat16Impl(const uint8_t* in, size_t count, float* values) {
  Widen<hwy::float16_t>(in, count, values);
}

void WidenBfloat16Impl(const uint8_t* in, size_t count, float* values) {
  Widen<hwy::bfloat16_t>(in, count, values);
}

// Also returns the largest magnitude that it took in, and NaN if it met one that is not finite.
float MeasureLossImpl(const float* values, const float* restored, size_t count, Loss* loss) {
  const Floats d;
  auto signal = hn::Zero(d);
  auto noise = hn::Zero(d);
  auto worst = hn::Zero(d);
  auto largest = hn::Zero(d);
  auto flushed = hn::Zero(d);
  const auto add = [&](hn::Vec<Floats> v, hn::Vec<Floats> r) HWY_ATTR {
    const auto error = hn::AbsDiff(v, r);
    signal = hn::MulAdd(v, v, signal);
    noise = hn::MulAdd(error, error, noise);
    worst = hn::Max(worst, error);
    largest = hn::Max(largest, hn::Abs(v));
    const auto is_flushed = hn::AndNot(hn::Eq(v, r), hn::Eq(r, hn::Zero(d)));
    flushed = hn::Add(flushed, hn::IfThenElseZero(is_flushed, hn::Set(d, 1)));
  };
  size_t i = 0;
  for (; i + hn::Lanes(d) <= count; i += hn::Lanes(d)) {
    add(hn::LoadU(d, values + i), hn::LoadU(d, restored + i));
  }
  add(hn::LoadN(d, values + i, count - i), hn::LoadN(d, restored + i, count - i));
  *loss = {.signal = hn::ReduceSum(d, signal),
           .noise = hn::ReduceSum(d, noise),
           .max_error = hn::ReduceMax(d, worst),
           .flushed = static_cast<uint64_t>(hn::ReduceSum(d, flushed))};
  return std::isfinite(loss->signal) ? hn::ReduceMax(d, largest)
                                     : std::numeric_limits<float>::quiet_NaN();
}

void WidenRangesImpl(const float* values, size_t count, float* low, float* high) {
  ForEachVector<float>(count, [&](auto d, size_t i) HWY_ATTR {
    const auto v = hn::LoadU(d, values + i);
    hn::StoreU(hn::Min(v, hn::LoadU(d, low + i)), d, low + i);
    hn::StoreU(hn::Max(v, hn::LoadU(d, high + i)), d, high + i);
  });
}

void WidenRunRangesImpl(const float* values, size_t count, size_t run, float* low, float* high) {
  const Floats d;
  for (size_t start = 0; start < count; start += run, ++low, ++high) {
    const size_t end = std::min(start + run, count);
    auto least = hn::Set(d, *low);
    auto most = hn::Set(d, *high);
    for (size_t i = start; i < end; i += hn::Lanes(d)) {
      const auto v = i + hn::Lanes(d) <= end
                         ? hn::LoadU(d, values + i)
                         : hn::LoadNOr(hn::Set(d, values[i]), d, values + i, end - i);
      least = hn::Min(least, v);
      most = hn::Max(most, v);
    }
    *low = hn::ReduceMin(d, least);
    *high = hn::ReduceMax(d, most);
  }
}

// A division, and no fused step before the rounding: every instruction set gives the same codes.
void QuantizeImpl(const float* values, size_t count, const float* scales, const float* zeros,
                  float max_code, uint8_t* codes, float* restored) {
  ForEachVector<float>(count, [&](auto d, size_t i) HWY_ATTR {
    const hn::Rebind<uint8_t, decltype(d)> bytes;
    const auto scale = hn::LoadU(d, scales + i);
    const auto zero = hn::LoadU(d, zeros + i);
    const auto steps = hn::Round(hn::Div(hn::LoadU(d, values + i), scale));
    const auto code = hn::Clamp(hn::Add(steps, zero), hn::Zero(d), hn::Set(d, max_code));
    const auto whole = hn::ConvertInRangeTo(hn::RebindToSigned<decltype(d)>(), code);
    hn::StoreU(hn::DemoteTo(bytes, whole), bytes, codes + i);
    hn::StoreU(hn::Mul(hn::Sub(code, zero), scale), d, restored + i);
  });
}

void JoinNibblesImpl(const uint8_t* low, const uint8_t* high, size_t count, uint8_t* out) {
  ForEachVector<uint8_t>(count, [&](auto d, size_t i) HWY_ATTR {
    hn::StoreU(hn::Or(hn::LoadU(d, low + i), hn::ShiftLeft<4>(hn::LoadU(d, high + i))), d, out + i);
  });
}

void PackNibblesImpl(const uint8_t* codes, size_t pairs, uint8_t* out) {
  ForEachVector<uint16_t>(pairs, [&](auto d, size_t i) HWY_ATTR {
    const hn::Rebind<uint8_t, decltype(d)> bytes;
    const auto pair = LoadBytes(d, codes + (2 * i));
    hn::StoreU(hn::TruncateTo(bytes, hn::Or(pair, hn::ShiftRight<4>(pair))), bytes, out + i);
  });
}

}  // namespace
}  // namespace onnxmill::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace onnxmill {

HWY_EXPORT(ConvertToBfloat16Impl);
HWY_EXPORT(WidenFloat16Impl);
HWY_EXPORT(WidenBfloat16Impl);
HWY_EXPORT(MeasureLossImpl);
HWY_EXPORT(WidenRangesImpl);
HWY_EXPORT(WidenRunRangesImpl);
HWY_EXPORT(QuantizeImpl);
HWY_EXPORT(JoinNibblesImpl);
HWY_EXPORT(PackNibblesImpl);

void ConvertToBfloat16(std::span<const float> values, char* out) {
  HWY_DYNAMIC_DISPATCH(ConvertToBfloat16Impl)(values.data(), values.size(),
                                              reinterpret_cast<uint8_t*>(out));
}

void WidenFloat16(const char* in, std::span<float> values) {
  HWY_DYNAMIC_DISPATCH(WidenFloat16Impl)(reinterpret_cast<const uint8_t*>(in), values.size(),
                                         values.data());
}

void WidenBfloat16(const char* in, std::span<float> values) {
  HWY_DYNAMIC_DISPATCH(WidenBfloat16Impl)(reinterpret_cast<const uint8_t*>(in), values.size(),
                                          values.data());
}

Loss MeasureLoss(std::span<const float> values, const float* restored, float limit) {
  Loss loss;
  const float largest =
      HWY_DYNAMIC_DISPATCH(MeasureLossImpl)(values.data(), restored, values.size(), &loss);
  // Outside this range, values were clamped, or their squares do not fit float32.
  if (largest <= limit && (largest == 0 || largest > 1e-12F)) return loss;

  loss = {};
  for (size_t i = 0; i < values.size(); ++i) {
    const double value = values[i];
    const double error = std::abs(value - restored[i]);
    if (std::abs(value) <= limit) {
      loss += {value * value, error * error, error, 0, value != 0 && restored[i] == 0 ? 1U : 0U};
    } else if (std::isfinite(value)) {
      ++loss.clamped;
    }
  }
  return loss;
}

void WidenRanges(std::span<const float> values, float* low, float* high) {
  HWY_DYNAMIC_DISPATCH(WidenRangesImpl)(values.data(), values.size(), low, high);
}

void WidenRunRanges(std::span<const float> values, size_t run, float* low, float* high) {
  HWY_DYNAMIC_DISPATCH(WidenRunRangesImpl)(values.data(), values.size(), run, low, high);
}

void Quantize(std::span<const float> values, const float* scales, const float* zeros,
              float max_code, uint8_t* codes, float* restored) {
  HWY_DYNAMIC_DISPATCH(QuantizeImpl)(values.data(), values.size(), scales, zeros, max_code, codes,
                                     restored);
}

void JoinNibbles(std::span<const uint8_t> low, const uint8_t* high, uint8_t* out) {
  HWY_DYNAMIC_DISPATCH(JoinNibblesImpl)(low.data(), high, low.size(), out);
}

void PackNibbles(std::span<const uint8_t> codes, uint8_t* out) {
  HWY_DYNAMIC_DISPATCH(PackNibblesImpl)(codes.data(), codes.size() / 2, out);
  if (codes.size() % 2 != 0) out[codes.size() / 2] = codes.back();
}

}  // namespace onnxmill
#endif
