// Several samples run at once, each on a thread of its own, and all that they share sees them in
// order. ONNX Runtime's own threads would do too, but its sums depend on how many there are.

#pragma once

#include <condition_variable>
#include <cstddef>
#include <mutex>
#include <vector>

#include "absl/container/flat_hash_map.h"

namespace onnxmill {

class Lanes {
 public:
  using Lock = std::unique_lock<std::mutex>;

  // Samples count from 0, and each takes the lane that its number leaves over.
  explicit Lanes(size_t count) : samples_(count) {}

  // All of these hold the one lock. The first also puts a sample into its lane.
  Lock Enter(size_t sample) {
    Lock lock(mutex_);
    samples_[sample % samples_.size()] = sample;
    return lock;
  }
  size_t SampleIn(size_t lane) const { return samples_[lane]; }

  // Waits until the sample before the lane's has passed this probe, or has left.
  Lock Pass(size_t lane, size_t probe) {
    Lock lock(mutex_);
    const size_t sample = samples_[lane];
    turn_.wait(lock, [&] { return left_ == sample || passed_[probe] == sample; });
    passed_[probe] = sample + 1;
    turn_.notify_all();
    return lock;
  }

  // Waits until all samples before it have left.
  Lock Leave(size_t sample) {
    Lock lock(mutex_);
    turn_.wait(lock, [&] { return left_ == sample; });
    ++left_;
    turn_.notify_all();
    return lock;
  }

 private:
  std::mutex mutex_;
  std::condition_variable turn_;
  std::vector<size_t> samples_;
  absl::flat_hash_map<size_t, size_t> passed_;  // By probe: one more than the last sample that has.
  size_t left_ = 0;
};

}  // namespace onnxmill
