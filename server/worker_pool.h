#pragma once

#include <condition_variable>
#include <deque>
#include <filesystem>
#include <list>
#include <memory>
#include <mutex>

#include "base/error.h"
#include "worker/handle/handle.h"

namespace onnxmill {

// A fixed number of worker processes, started ahead of need. Jobs get them in the order of arrival.
// Threads may share it.
class WorkerPool {
 public:
  static absl::StatusOr<std::unique_ptr<WorkerPool>> Start(std::filesystem::path program, int size);

  WorkerPool(std::filesystem::path program, size_t size)
      : program_(std::move(program)), size_(size) {}

  const v1::Capabilities& capabilities() const { return capabilities_; }

  struct Load {
    size_t waiting = 0;
    size_t busy = 0;
  };
  Load load() const;
  size_t size() const { return size_; }
  const std::filesystem::path& program() const { return program_; }

  // Waits for a worker, with `watch` seeing STAGE_QUEUED, and runs the job on it. The process is
  // dead by the time this returns, and another has taken its place.
  absl::StatusOr<worker::v1::JobResult> Run(const worker::v1::Job& job, Watcher watch,
                                            Granter grant = GrantAll);

 private:
  // Null stands for a process that could not be started: its next job tries again.
  using Slot = std::unique_ptr<Worker>;

  absl::StatusOr<Slot> Take(absl::FunctionRef<absl::Status()> keep_waiting);
  void Refill();

  const std::filesystem::path program_;
  const size_t size_;
  v1::Capabilities capabilities_;

  mutable std::mutex mutex_;
  std::deque<Slot> idle_;
  std::list<std::condition_variable> queue_;  // One for each waiting job.
};

}  // namespace onnxmill
