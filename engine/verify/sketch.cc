#include "engine/verify/sketch.h"

#include <algorithm>
#include <cmath>

#include "engine/verify/comparison.h"

namespace onnxmill {

void Sketch::Add(std::span<const float> values) {
  for (const float value : values) {
    uint64_t hash = ++count_ * 0x9E37'79B9'7F4A'7C15;
    hash = (hash ^ (hash >> 32)) * 0xD6E8'FEB8'6659'FD93;
    if (value <= kMaskLevel) continue;
    if (!std::isfinite(value)) {
      ++not_finite_;
      continue;
    }
    const double sign = static_cast<double>((hash >> 54) & 2) - 1;
    buckets_[hash >> 56] += sign * value;
    squares_ += static_cast<double>(value) * value;
  }
}

std::optional<double> Sketch::ErrorFrom(const Sketch& original) const {
  if (count_ == 0 || count_ != original.count_) return std::nullopt;
  if (not_finite_ > original.not_finite_) return kMostError;
  double noise = 0;
  for (size_t i = 0; i < kBuckets; ++i) noise += std::pow(buckets_[i] - original.buckets_[i], 2);
  if (noise == 0) return 0;
  return original.squares_ > 0 ? std::min(std::sqrt(noise / original.squares_), kMostError) : 1;
}

}  // namespace onnxmill
