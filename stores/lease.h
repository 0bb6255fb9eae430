#pragma once

#include <memory>
#include <mutex>
#include <string>
#include <thread>

#include "stores/buckets.h"

namespace onnxmill::stores {

// The sole right to commit to a folder of a bucket. A job puts a hidden lock of its own there, and
// has the right if a listing then shows no other. So the store needs no conditional writes, which
// Google's lacks. The holder writes its lock anew every few seconds. One that has stayed the same
// for long was left by a job that was killed, so no two clocks have to agree.
class Lease {
 public:
  // Waits for it. `folder` ends in a slash.
  static absl::StatusOr<std::unique_ptr<Lease>> Take(Buckets& buckets, const std::string& folder);
  ~Lease();

  // Fails if another job has taken it over, as after a long pause of this one.
  absl::Status Check();

 private:
  Lease(Buckets& buckets, std::string url, std::string etag, Clock::time_point written);

  absl::Status RenewIfOlderThan(Clock::duration age);

  Buckets& buckets_;
  const std::string url_;
  std::mutex mutex_;
  std::string etag_;
  Clock::time_point written_;  // No later than it really was.
  std::jthread renewer_;
};

}  // namespace onnxmill::stores
