// What rounding did to a tensor.

#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <mutex>
#include <optional>
#include <string>
#include <utility>
#include <vector>

namespace onnxmill {

// Values that are not finite, or that were clamped, count towards neither sum nor the largest
// error.
struct Loss {
  double signal = 0;  // The sum of the squares of the values.
  double noise = 0;   // The same, of their errors.
  double max_error = 0;
  uint64_t clamped = 0;
  uint64_t flushed = 0;  // Became zero.

  Loss& operator+=(const Loss& other) {
    signal += other.signal;
    noise += other.noise;
    max_error = std::max(max_error, other.max_error);
    clamped += other.clamped;
    flushed += other.flushed;
    return *this;
  }
  void serialize(auto& archive) { archive(signal, noise, max_error, clamped, flushed); }
};

// Of a weight that is stored as integers.
struct Width {
  int bits = 0;
  std::optional<double> harm;  // See TensorLoss in report.proto.
};

// Gathers a tensor's loss while it is read, in any order and any number of times. Threads may share
// it.
class LossMeter {
 public:
  // Whoever reads a run of this many values first measures all of it.
  static constexpr uint64_t kRun = 1024;

  LossMeter(std::string tensor, uint64_t elements, Width width = {})
      : tensor_(std::move(tensor)),
        elements_(elements),
        width_(width),
        claimed_((elements / kRun / 64) + 1) {}

  const std::string& tensor() const { return tensor_; }
  uint64_t elements() const { return elements_; }
  const Width& width() const { return width_; }

  bool IsClaimed(uint64_t run) const { return (claimed_[run / 64] & Bit(run)) != 0; }
  // True for the first caller alone.
  bool Claim(uint64_t run) { return (claimed_[run / 64].fetch_or(Bit(run)) & Bit(run)) == 0; }

  void Add(const Loss& loss, uint64_t elements) {
    const std::scoped_lock lock(mutex_);
    loss_ += loss;
    measured_ += elements;
  }

  // Empty until every value was measured, so for a tensor that a later pass dropped.
  std::optional<Loss> total() const {
    const std::scoped_lock lock(mutex_);
    return measured_ == elements_ ? std::optional(loss_) : std::nullopt;
  }

 private:
  static uint64_t Bit(uint64_t run) { return uint64_t{1} << (run % 64); }

  const std::string tensor_;
  const uint64_t elements_;
  const Width width_;
  std::vector<std::atomic<uint64_t>> claimed_;
  mutable std::mutex mutex_;
  Loss loss_;
  uint64_t measured_ = 0;
};

}  // namespace onnxmill
