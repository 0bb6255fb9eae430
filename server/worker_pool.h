#pragma once

#include <condition_variable>
#include <cstdint>
#include <deque>
#include <filesystem>
#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <utility>

#include "base/duration.h"
#include "base/error.h"
#include "worker/handle/handle.h"

namespace onnxmill {

// A fixed number of worker processes, started ahead of need. The next to come free goes to the
// client that has the fewest, and then to the one that has gone longest without. A client's own
// jobs get them in the order of arrival. Threads may share it.
//
// One more, the quick worker, has little memory and takes only quick jobs that would have to wait.
class WorkerPool {
 public:
  // With a `quick_memory` of 0, there is no quick worker.
  static absl::StatusOr<std::unique_ptr<WorkerPool>> Start(WorkerProgram program, int size,
                                                           uint64_t quick_memory = 0);

  WorkerPool(WorkerProgram program, size_t size, uint64_t quick_memory)
      : program_(std::move(program)), size_(size), quick_memory_(quick_memory) {}

  const v1::Capabilities& capabilities() const { return capabilities_; }

  struct Load {
    size_t waiting = 0;
    size_t busy = 0;            // Without the quick worker, as is size().
    double oldest_seconds = 0;  // How long the longest job has had its worker.
  };
  Load load() const;
  size_t size() const { return size_; }
  const WorkerProgram& program() const { return program_; }

  struct Claim {
    std::string client;
    bool is_quick;
  };

  // Waits for a worker, with `watch` seeing STAGE_QUEUED, and runs the job on it. The process is
  // dead by the time this returns, and another has taken its place. A job that proves too much for
  // the quick worker waits again, for another.
  absl::StatusOr<worker::v1::JobResult> Run(const worker::v1::Job& job, Claim claim, Watcher watch,
                                            Granter grant = GrantAll);

 private:
  // Null stands for a process that could not be started: its next job tries again.
  using Slot = std::unique_ptr<Worker>;
  using Lane = std::deque<Slot>;

  struct Turn {
    const Claim& claim;
    Lane* lane = nullptr;  // Where `worker` came from, once it has one.
    Slot worker;
    std::condition_variable served;
    std::list<Clock::time_point>::iterator served_at;
  };

  // Among clients, the least comes first.
  struct Share {
    size_t workers = 0;
    uint64_t last_served = 0;
    auto operator<=>(const Share&) const = default;
  };

  absl::Status Await(Turn& turn, absl::FunctionRef<absl::Status()> keep_waiting);
  // Puts a fresh process in place of the turn's, if it had one.
  void Finish(Turn& turn);
  // With the mutex held.
  void HandOut();

  const WorkerProgram program_;
  const size_t size_;
  const uint64_t quick_memory_;
  v1::Capabilities capabilities_;

  mutable std::mutex mutex_;
  Lane idle_;
  Lane idle_quick_;
  std::list<Turn*> queue_;
  std::list<Clock::time_point> running_since_;  // Oldest first.
  std::map<std::string, Share> shares_;
  uint64_t served_ = 0;
};

}  // namespace onnxmill
