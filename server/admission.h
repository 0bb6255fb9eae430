#pragma once

#include <condition_variable>
#include <cstdint>
#include <mutex>
#include <stop_token>
#include <utility>

#include "base/duration.h"
#include "base/error.h"

namespace onnxmill {

// Decides which jobs the server takes, by their number and by a scratch budget of its own: past an
// emptyDir's size limit, Kubernetes evicts the pod instead of failing a write. It never makes a job
// wait, so jobs cannot deadlock over space. Threads may share it.
class Admission {
 public:
  // A job's place and its share of the budget, until this object goes. One thread at a time.
  class Ticket {
   public:
    Ticket(Ticket&& other) noexcept
        : owner_(std::exchange(other.owner_, nullptr)),
          input_(other.input_),
          allowance_(other.allowance_) {}
    Ticket& operator=(Ticket&&) = delete;
    ~Ticket();

    // How much the job's worker may write.
    uint64_t allowance() const { return allowance_; }
    absl::Status RaiseAllowance(uint64_t bytes);

   private:
    friend class Admission;
    Ticket(Admission* owner, uint64_t input) : owner_(owner), input_(input), allowance_(input) {}

    Admission* owner_;
    uint64_t input_;
    uint64_t allowance_;
  };

  struct Load {
    uint32_t jobs = 0;
    uint64_t reserved_bytes = 0;
  };

  Admission(uint32_t max_jobs, uint64_t budget_bytes)
      : max_jobs_(max_jobs), budget_(budget_bytes) {}

  // Reserves the input and an equal allowance. BUSY and DRAINING are worth another try;
  // LIMIT_EXCEEDED can never fit.
  absl::StatusOr<Ticket> Admit(uint64_t input_bytes);

  // Admits no more jobs.
  void Close();
  // Whether all tickets came back before `deadline` or a stop request.
  bool WaitUntilEmpty(Clock::time_point deadline, const std::stop_token& stop);

  Load load() const;

 private:
  // Whether a job that holds `held` may have `input` and `allowance` instead.
  absl::Status CheckRoom(uint64_t input, uint64_t allowance, uint64_t held) const;

  const uint32_t max_jobs_;
  const uint64_t budget_;

  mutable std::mutex mutex_;
  std::condition_variable_any emptied_;
  Load load_;
  bool closed_ = false;
};

absl::Status Draining();

}  // namespace onnxmill
