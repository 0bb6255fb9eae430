// A figure that is one sum over another, such as misses over positions, and how sure it is.

#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>

namespace onnxmill {

// Samples are independent, and the positions of one sample are not.
class RatioTally {
 public:
  void AddSample(double part, double whole) {
    if (!(whole > 0)) return;
    ++samples_;
    part_ += part;
    whole_ += whole;
    part_squares_ += part * part;
    whole_squares_ += whole * whole;
    products_ += part * whole;
  }

  uint64_t samples() const { return samples_; }
  double part() const { return part_; }
  double whole() const { return whole_; }
  double ratio() const { return whole_ > 0 ? part_ / whole_ : 0; }

  // Of the ratio. It takes two samples.
  double standard_error() const {
    const double squares =
        part_squares_ - (2 * ratio() * products_) + (ratio() * ratio() * whole_squares_);
    const auto count = static_cast<double>(samples_);
    return std::sqrt(std::max(squares, 0.0) * count / (count - 1)) / whole_;
  }

  void serialize(auto& archive) {
    archive(samples_, part_, whole_, part_squares_, whole_squares_, products_);
  }

 private:
  uint64_t samples_ = 0;
  double part_ = 0;
  double whole_ = 0;
  double part_squares_ = 0;
  double whole_squares_ = 0;
  double products_ = 0;
};

}  // namespace onnxmill
