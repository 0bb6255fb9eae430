#pragma once

#include <condition_variable>
#include <cstdint>
#include <functional>
#include <list>
#include <mutex>
#include <optional>
#include <stop_token>
#include <utility>

#include "base/duration.h"
#include "base/error.h"
#include "base/size.h"
#include "server/line.h"

namespace onnxmill {

// Decides which jobs the server takes, by their number and by a scratch budget of its own: past an
// emptyDir's size limit, Kubernetes evicts the pod instead of failing a write. It never makes a job
// wait, so jobs cannot deadlock over space. Threads may share it.
//
// Refused jobs form a line. Others may pass its head only if they leave a place for it, and if they
// fit beside it. So it gets in once the jobs that were there before it have ended.
class Admission {
  struct Holding {
    Demand demand;
    Clock::time_point since;
    // During a transfer: when that counts as slow, unless more bytes move.
    std::optional<Clock::time_point> slow_at;

    bool IsSlowAt(Clock::time_point now) const { return slow_at && *slow_at < now; }
  };

 public:
  // A transfer is slow once it is a second behind this rate.
  static constexpr uint64_t kBriskBytesPerSecond = kMiB;

  // A job's place and its share of the budget, until this object goes. One thread at a time.
  class Ticket {
   public:
    Ticket(Ticket&& other) noexcept
        : owner_(std::exchange(other.owner_, nullptr)),
          holding_(other.holding_),
          has_grown_before_(other.has_grown_before_) {}
    Ticket& operator=(Ticket&&) = delete;
    ~Ticket();

    // How much the job's worker may write.
    uint64_t allowance() const { return holding_->demand.allowance; }
    // After BUSY, the job is in line for the allowance of `next_try`.
    absl::Status RaiseAllowance(uint64_t bytes);
    uint64_t next_try() const { return next_try_; }

    // The first call begins a transfer.
    void NoteTransfer(uint64_t bytes);
    void EndTransfer();

   private:
    friend class Admission;
    Ticket(Admission* owner, std::list<Holding>::iterator holding)
        : owner_(owner),
          holding_(holding),
          has_grown_before_(holding->demand.allowance > holding->demand.input) {}

    Admission* owner_;
    std::list<Holding>::iterator holding_;
    bool has_grown_before_;
    uint64_t next_try_ = 0;
  };

  struct Capacity {
    // Beside these places, there is one that only a quick job may have.
    uint32_t places;
    uint64_t budget_bytes;
    // This many slow transfers take no place.
    uint32_t slow_transfers = 0;
    uint32_t workers = 0;
  };

  struct Load {
    uint32_t jobs = 0;
    uint32_t slow_transfers = 0;
    uint32_t refused = 0;  // Those in line.
    uint64_t reserved_bytes = 0;
  };

  explicit Admission(Capacity capacity, std::function<Clock::time_point()> now = Clock::now)
      : capacity_(capacity), now_(std::move(now)) {}

  // BUSY, NO_FREE_WORKER and DRAINING are worth another try; LIMIT_EXCEEDED can never fit.
  absl::StatusOr<Ticket> Admit(Demand demand);

  // Admits no more jobs.
  void Close();
  // Whether all tickets came back before `deadline` or a stop request.
  bool WaitUntilEmpty(Clock::time_point deadline, const std::stop_token& stop);

  Load load();

 private:
  Load LoadAt(Clock::time_point now) const;
  bool IsQuickPlaceTaken(const Load& load, Clock::time_point now) const;
  absl::Status CheckBudget(uint64_t input, uint64_t allowance) const;
  // `head` is null unless another job is at the head of the line.
  absl::Status CheckRoom(const Demand& demand, const Line::Place* head,
                         Clock::time_point now) const;

  const Capacity capacity_;
  const std::function<Clock::time_point()> now_;

  std::mutex mutex_;
  std::condition_variable_any emptied_;
  std::list<Holding> holdings_;
  Line line_;
  bool closed_ = false;
};

absl::Status Draining();

}  // namespace onnxmill
