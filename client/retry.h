#pragma once

#include <chrono>
#include <optional>

#include "absl/random/bit_gen_ref.h"
#include "base/duration.h"
#include "base/error.h"

namespace onnxmill::client {

// Without a timeout, how long a job keeps asking a busy server for a place.
inline constexpr std::chrono::minutes kDefaultBusyWait{15};

// Decides whether a failed call is made again, and when.
class RetryPolicy {
 public:
  // A server that answers "busy" is working, so that uses up `busy_wait` and not `retries`.
  // With 0 retries, nothing is tried again.
  RetryPolicy(int retries, Clock::duration busy_wait) : retries_(retries), busy_wait_(busy_wait) {}

  // Exponential with jitter, and never less than the server's `hint`. A negative hint means "do
  // not". `elapsed` counts from the first call.
  std::optional<Clock::duration> DelayAfter(const absl::Status& error,
                                            std::chrono::milliseconds hint, Clock::duration elapsed,
                                            absl::BitGenRef random);

 private:
  int retries_;
  Clock::duration busy_wait_;
  int failures_ = 0;
  int refusals_ = 0;
};

}  // namespace onnxmill::client
