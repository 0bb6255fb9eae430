#pragma once

#include <cstddef>
#include <span>
#include <vector>

namespace onnxmill {

// The range, the mean and the mean square of each channel of an activation.
class ChannelStatistics {
 public:
  // The values come in runs of `run` for one channel, which cycle through `channels`.
  void Add(std::span<const float> values, size_t channels, size_t run);

  size_t size() const { return low_.size(); }
  bool is_finite() const;
  // The range takes in 0.
  float low(size_t channel) const { return low_[channel]; }
  float high(size_t channel) const { return high_[channel]; }
  double mean(size_t channel) const { return sums_[channel] / count_; }
  double mean_square(size_t channel) const { return squares_[channel] / count_; }
  // How many values each channel has had.
  double count() const { return count_; }

  // The mean square of a usual row of channels, or of a usual image. It is a geometric mean, so the
  // few tokens of huge values that transformers have do not count for much.
  double usual_power() const;

  void serialize(auto& archive) {
    archive(low_, high_, sums_, squares_, count_, log_powers_, powers_);
  }

 private:
  void AddRows(std::span<const float> values);
  void AddPower(double squares, size_t count);

  std::vector<float> low_;
  std::vector<float> high_;
  std::vector<double> sums_;
  std::vector<double> squares_;
  double count_ = 0;
  double log_powers_ = 0;
  double powers_ = 0;
};

}  // namespace onnxmill
