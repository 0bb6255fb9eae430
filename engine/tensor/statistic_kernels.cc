#include "engine/tensor/statistic_kernels.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engine/tensor/statistic_kernels.cc"
#include "hwy/foreach_target.h"  // Includes this file once for each instruction set.
#include "hwy/highway.h"

HWY_BEFORE_NAMESPACE();
namespace onnxmill::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

Moments MomentsImpl(const float* values, size_t count) {
  const hn::ScalableTag<float> d;
  auto low = hn::Zero(d);
  auto high = low;
  auto sum = low;
  auto squares = low;
  for (size_t i = 0; i < count; i += hn::Lanes(d)) {
    const auto v = hn::LoadN(d, values + i, count - i);
    low = hn::Min(low, v);
    high = hn::Max(high, v);
    sum = hn::Add(sum, v);
    squares = hn::MulAdd(v, v, squares);
  }
  return {hn::ReduceMin(d, low), hn::ReduceMax(d, high), hn::ReduceSum(d, sum),
          hn::ReduceSum(d, squares)};
}

void AddToSumsImpl(const float* values, size_t count, float* sums, float* squares) {
  const hn::ScalableTag<float> d;
  for (size_t i = 0; i < count; i += hn::Lanes(d)) {
    const size_t left = count - i;
    const auto v = hn::LoadN(d, values + i, left);
    hn::StoreN(hn::Add(v, hn::LoadN(d, sums + i, left)), d, sums + i, left);
    hn::StoreN(hn::MulAdd(v, v, hn::LoadN(d, squares + i, left)), d, squares + i, left);
  }
}

}  // namespace
}  // namespace onnxmill::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace onnxmill {

HWY_EXPORT(MomentsImpl);
HWY_EXPORT(AddToSumsImpl);

Moments MomentsOf(std::span<const float> values) {
  return HWY_DYNAMIC_DISPATCH(MomentsImpl)(values.data(), values.size());
}

void AddToSums(std::span<const float> values, float* sums, float* squares) {
  HWY_DYNAMIC_DISPATCH(AddToSumsImpl)(values.data(), values.size(), sums, squares);
}

}  // namespace onnxmill
#endif
