// gRPC has deadlines only for whole calls. These give one to each read and write.

#pragma once

#include <cstdint>
#include <list>
#include <mutex>
#include <thread>

#include "absl/functional/function_ref.h"
#include "base/duration.h"

namespace onnxmill {

// How long a peer may still keep us waiting. Waiting uses it up, and each byte buys some back, up
// to the full amount. So silence runs out after `limit`, and a trickle soon after.
class Patience {
 public:
  // At a rate of 0, any message restores all of it.
  Patience(Clock::duration limit, uint64_t min_bytes_per_second)
      : limit_(limit), rate_(min_bytes_per_second), left_(limit) {}

  Clock::duration left() const { return left_; }
  void Record(Clock::duration waited, uint64_t bytes);

 private:
  Clock::duration limit_;
  uint64_t rate_;
  Clock::duration left_;
};

// Interrupts blocking operations that take too long. Threads may share it.
class Watchdog {
 public:
  Watchdog();

  // Runs `operation`. If it is still running after `timeout`, calls `interrupt` on another thread,
  // once, and returns false. Neither runs after this has returned.
  bool Guard(Clock::duration timeout, absl::FunctionRef<void()> operation,
             absl::FunctionRef<void()> interrupt);

 private:
  struct Watch {
    Clock::time_point deadline;
    absl::FunctionRef<void()> interrupt;
    bool fired = false;
  };

  void Patrol(const std::stop_token& stop);

  std::mutex mutex_;

  std::list<Watch> watches_;
  std::jthread thread_;
};

}  // namespace onnxmill
