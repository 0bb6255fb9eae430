#include "server/worker_pool.h"

#include <utility>

#include "absl/cleanup/cleanup.h"

namespace onnxmill {

absl::StatusOr<std::unique_ptr<WorkerPool>> WorkerPool::Start(std::filesystem::path program,
                                                              int size) {
  auto pool = std::make_unique<WorkerPool>(std::move(program), size);
  for (int i = 0; i < size; ++i) {
    ABSL_ASSIGN_OR_RETURN(Slot worker, Worker::Start(pool->program_));
    pool->idle_.push_back(std::move(worker));
  }
  ABSL_ASSIGN_OR_RETURN(pool->capabilities_, pool->idle_.front()->GetCapabilities());
  return pool;
}

absl::StatusOr<worker::v1::JobResult> WorkerPool::Run(const worker::v1::Job& job, Watcher watch,
                                                      Granter grant) {
  v1::Progress queued;
  queued.set_stage(v1::STAGE_QUEUED);
  queued.set_passes_total(job.passes_size());
  ABSL_ASSIGN_OR_RETURN(Slot worker, Take([&] { return watch(queued); }));
  const absl::Cleanup replace = [&] {
    worker.reset();
    Refill();
  };
  if (worker == nullptr || !worker->is_alive()) {
    ABSL_ASSIGN_OR_RETURN(worker, Worker::Start(program_));
  }
  return worker->Run(job, watch, grant);
}

absl::StatusOr<WorkerPool::Slot> WorkerPool::Take(absl::FunctionRef<absl::Status()> keep_waiting) {
  std::unique_lock lock(mutex_);
  const auto turn = queue_.emplace(queue_.end());
  const absl::Cleanup leave = [&] {
    queue_.erase(turn);
    if (!queue_.empty()) queue_.front().notify_one();
  };
  while (!turn->wait_for(lock, kWatchInterval,
                         [&] { return turn == queue_.begin() && !idle_.empty(); })) {
    lock.unlock();
    const absl::Status status = keep_waiting();
    lock.lock();
    ABSL_RETURN_IF_ERROR(status);
  }
  Slot worker = std::move(idle_.front());
  idle_.pop_front();
  return worker;
}

WorkerPool::Load WorkerPool::load() const {
  const std::scoped_lock lock(mutex_);
  return {.waiting = queue_.size(), .busy = size_ - idle_.size()};
}

void WorkerPool::Refill() {
  Slot worker = Worker::Start(program_).value_or(nullptr);
  const std::scoped_lock lock(mutex_);
  idle_.push_back(std::move(worker));
  if (!queue_.empty()) queue_.front().notify_one();
}

}  // namespace onnxmill
