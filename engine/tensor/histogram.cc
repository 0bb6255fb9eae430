#include "engine/tensor/histogram.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>

#include "engine/tensor/statistic_kernels.h"

namespace onnxmill {
namespace {

// A bucket is a float's exponent and the first 4 bits of its fraction.
constexpr int kDroppedBits = 19;
constexpr int32_t kFirstBucket = std::bit_cast<int32_t>(0x1p-20F) >> kDroppedBits;

}  // namespace

float Histogram::EdgeOf(size_t bucket) {
  if (bucket == 0) return 0;
  if (bucket == kBuckets) return INFINITY;
  return std::bit_cast<float>((static_cast<int32_t>(bucket) + kFirstBucket) << kDroppedBits);
}

void Histogram::Add(std::span<const float> values) {
  constexpr size_t kEnough = 50'000;
  const Moments moments = MomentsOf(values);
  is_finite_ &= std::isfinite(moments.squares);
  range_ = {std::min(range_.low, moments.low), std::max(range_.high, moments.high)};
  // A stride that divides the length might see only some channels.
  size_t stride = (values.size() / kEnough) + 1;
  while (std::gcd(stride, values.size()) > 1) ++stride;
  for (size_t i = calls_++ % stride; i < values.size(); i += stride) {
    const auto bits = std::bit_cast<uint32_t>(values[i]);
    const auto bucket = static_cast<int32_t>((bits & 0x7FFF'FFFF) >> kDroppedBits) - kFirstBucket;
    counts_[bits >> 31][std::clamp<int32_t>(bucket, 0, kBuckets - 1)] += stride;
    total_ += stride;
  }
}

Interval Histogram::Trimmed(double share) const {
  const auto reach = [&](const std::array<uint64_t, kBuckets>& counts, float most) {
    const double allowed = share * static_cast<double>(total_);
    // With so few values, the rarest that were seen are not rare.
    if (allowed < 1) return most;
    size_t end = kBuckets;
    for (double beyond = 0;
         end > 1 && (beyond += static_cast<double>(counts[end - 1])) <= allowed;) {
      --end;
    }
    return std::min(EdgeOf(end), most);
  };
  return {-reach(counts_[1], -range_.low), reach(counts_[0], range_.high)};
}

double Histogram::ErrorOn(Interval grid, double step) const {
  double sum = 0;
  for (const bool is_negative : {false, true}) {
    const double limit = is_negative ? -grid.low : grid.high;
    const float most = is_negative ? -range_.low : range_.high;
    for (size_t i = 1; i < kBuckets && EdgeOf(i) <= most; ++i) {
      const double size = (static_cast<double>(EdgeOf(i)) + std::min(EdgeOf(i + 1), most)) / 2;
      const double cut = std::max(size - limit, 0.0);
      const double rounded = size < step / 2 ? size * size : step * step / 12;
      sum += static_cast<double>(counts_[is_negative ? 1 : 0][i]) * (cut > 0 ? cut * cut : rounded);
    }
  }
  return sum / static_cast<double>(std::max<uint64_t>(total_, 1));
}

}  // namespace onnxmill
