#pragma once

#include <array>
#include <cstdint>
#include <span>

namespace onnxmill {

// A range that takes in 0.
struct Interval {
  float low = 0;
  float high = 0;

  float width() const { return high - low; }
};

// How the values of an activation are spread. Buckets grow with their distance from 0, as floats
// do, so one pass will do and no range has to be known beforehand.
class Histogram {
 public:
  // Of a long list it counts evenly spaced values. The range is exact all the same.
  void Add(std::span<const float> values);

  bool is_empty() const { return total_ == 0; }
  bool is_finite() const { return is_finite_; }
  Interval range() const { return range_; }

  // Leaves out this share of the values at each end.
  Interval Trimmed(double share) const;
  // The mean squared error when values are clamped to `grid` and rounded to steps of `step`.
  double ErrorOn(Interval grid, double step) const;

  void serialize(auto& archive) {
    archive(counts_, total_, calls_, range_.low, range_.high, is_finite_);
  }

 private:
  // 16 for each power of two from 2^-20 to 2^20. The first and the last are open.
  static constexpr size_t kBuckets = size_t{16} * 40;

  static float EdgeOf(size_t bucket);

  std::array<std::array<uint64_t, kBuckets>, 2> counts_{};  // Positive, then negative.
  uint64_t total_ = 0;
  uint64_t calls_ = 0;
  Interval range_;
  bool is_finite_ = true;
};

}  // namespace onnxmill
