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
  // With 0 retries, nothing is tried again. A server that `is_remote` gets the time that a pod
  // takes to come back.
  RetryPolicy(int retries, Clock::duration busy_wait, bool is_remote = false)
      : retries_(retries), busy_wait_(busy_wait), is_remote_(is_remote) {}

  // Whether the next call should rather try another replica than wait in a queue.
  bool needs_a_free_worker() const;

  // Exponential with jitter, and never less than the server's `hint`. A negative hint means "do
  // not".
  std::optional<Clock::duration> DelayAfter(const absl::Status& error,
                                            std::chrono::milliseconds hint, absl::BitGenRef random);

 private:
  int retries_;
  Clock::duration busy_wait_;  // What is left of it. Only the delays count, and no time in a call.
  bool is_remote_;
  int searches_ = 0;
  int failures_ = 0;
  int refusals_ = 0;
};

}  // namespace onnxmill::client
