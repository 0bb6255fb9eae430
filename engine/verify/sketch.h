#pragma once

#include <array>
#include <cmath>
#include <cstdint>
#include <optional>
#include <span>

namespace onnxmill {

// A summary of fixed size from which the distance between two long lists of numbers follows, to
// about 5%. It is a count sketch: each number is added to one bucket, with a sign, and both depend
// only on its place.
class Sketch {
 public:
  // Masked scores count as 0.
  void Add(std::span<const float> values);

  // The root mean square of the differences, as a share of that of `original`. Empty unless both
  // have seen as many values.
  std::optional<double> ErrorFrom(const Sketch& original) const;

  double rms() const { return std::sqrt(squares_ / static_cast<double>(count_)); }

  // Stands for a NaN or an infinity that the original lacks, and for anything larger.
  static constexpr double kMostError = 10;

 private:
  static constexpr size_t kBuckets = 256;

  std::array<double, kBuckets> buckets_{};
  double squares_ = 0;
  uint64_t count_ = 0;
  uint64_t not_finite_ = 0;
};

}  // namespace onnxmill
