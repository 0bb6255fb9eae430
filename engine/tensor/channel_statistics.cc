#include "engine/tensor/channel_statistics.h"

#include <algorithm>
#include <cmath>

#include "engine/tensor/rounding_kernels.h"
#include "engine/tensor/statistic_kernels.h"

namespace onnxmill {

void ChannelStatistics::Add(std::span<const float> values, size_t channels, size_t run) {
  if (low_.empty()) {
    low_.resize(channels);
    high_.resize(channels);
    sums_.resize(channels);
    squares_.resize(channels);
  }
  if (channels != size()) return;
  count_ += static_cast<double>(values.size()) / static_cast<double>(channels);
  if (run == 1) return AddRows(values);
  double squares = 0;
  for (size_t i = 0; i * run < values.size(); ++i) {
    const Moments moments = MomentsOf(values.subspan(i * run, run));
    const size_t channel = i % channels;
    low_[channel] = std::min(low_[channel], moments.low);
    high_[channel] = std::max(high_[channel], moments.high);
    sums_[channel] += moments.sum;
    squares_[channel] += moments.squares;
    squares += moments.squares;
  }
  AddPower(squares, values.size());
}

void ChannelStatistics::AddRows(std::span<const float> values) {
  std::vector<float> sums(size());
  std::vector<float> squares(size());
  for (size_t at = 0; at < values.size(); at += size()) {
    const std::span<const float> row = values.subspan(at, size());
    WidenRanges(row, low_.data(), high_.data());
    AddToSums(row, sums.data(), squares.data());
    AddPower(MomentsOf(row).squares, size());
  }
  for (size_t i = 0; i < size(); ++i) {
    sums_[i] += sums[i];
    squares_[i] += squares[i];
  }
}

void ChannelStatistics::AddPower(double squares, size_t count) {
  if (squares == 0) return;
  log_powers_ += std::log(squares / static_cast<double>(count));
  ++powers_;
}

bool ChannelStatistics::is_finite() const {
  return std::ranges::all_of(squares_, [](double it) { return std::isfinite(it); });
}

double ChannelStatistics::usual_power() const {
  return powers_ > 0 ? std::exp(log_powers_ / powers_) : 0;
}

}  // namespace onnxmill
