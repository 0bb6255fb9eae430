#include "server/worker_pool.h"

#include <algorithm>
#include <ranges>
#include <system_error>

#include "absl/cleanup/cleanup.h"
#include "files/file.h"

namespace onnxmill {
namespace {

worker::v1::Job WithAtMost(uint64_t memory, worker::v1::Job job) {
  const uint64_t usual = job.limits().worker_memory_bytes();
  job.mutable_limits()->set_worker_memory_bytes(usual > 0 ? std::min(usual, memory) : memory);
  return job;
}

absl::Status EmptyFolder(const std::filesystem::path& folder) {
  std::error_code error;
  std::filesystem::remove_all(folder, error);
  if (!error) std::filesystem::create_directory(folder, error);
  return error ? FileError(error.value(), "clear", folder.native()) : absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::unique_ptr<WorkerPool>> WorkerPool::Start(WorkerProgram program, int size,
                                                              uint64_t quick_memory) {
  auto pool = std::make_unique<WorkerPool>(std::move(program), size, quick_memory);
  for (int i = 0; i < size; ++i) {
    ABSL_ASSIGN_OR_RETURN(pool->idle_.emplace_back(), Worker::Start(pool->program_));
  }
  if (quick_memory > 0) {
    ABSL_ASSIGN_OR_RETURN(pool->idle_quick_.emplace_back(), Worker::Start(pool->program_));
  }
  ABSL_ASSIGN_OR_RETURN(pool->capabilities_, pool->idle_.front()->GetCapabilities());
  return pool;
}

absl::StatusOr<worker::v1::JobResult> WorkerPool::Run(const worker::v1::Job& job, Claim claim,
                                                      Watcher watch, Granter grant) {
  v1::Progress queued;
  queued.set_stage(v1::STAGE_QUEUED);
  queued.set_passes_total(job.start().passes_size());
  for (;; claim.is_quick = false) {
    Turn turn = {claim};
    const absl::Cleanup finish = [&] { Finish(turn); };
    ABSL_RETURN_IF_ERROR(Await(turn, [&] { return watch(queued); }));
    if (turn.worker == nullptr || !turn.worker->is_alive()) {
      ABSL_ASSIGN_OR_RETURN(turn.worker, Worker::Start(program_));
    }
    if (turn.lane == &idle_) return turn.worker->Run(job, watch, grant);
    absl::Status watched;
    const auto watch_and_note = [&](const v1::Progress& now) { return watched = watch(now); };
    auto result = turn.worker->Run(WithAtMost(quick_memory_, job), watch_and_note, grant);
    ABSL_RETURN_IF_ERROR(watched);
    const bool may_lack_memory =
        turn.worker->has_died() || HasReason(result.status(), Reason::kLimitExceeded);
    if (!may_lack_memory) return result;
    ABSL_RETURN_IF_ERROR(EmptyFolder(job.output_folder()));
  }
}

absl::Status WorkerPool::Await(Turn& turn, absl::FunctionRef<absl::Status()> keep_waiting) {
  std::unique_lock lock(mutex_);
  queue_.push_back(&turn);
  HandOut();
  while (!turn.served.wait_for(lock, kWatchInterval, [&] { return turn.lane != nullptr; })) {
    lock.unlock();
    ABSL_RETURN_IF_ERROR(keep_waiting());
    lock.lock();
  }
  return absl::OkStatus();
}

void WorkerPool::Finish(Turn& turn) {
  std::unique_lock lock(mutex_);
  if (queue_.remove(&turn) > 0) return;
  running_since_.erase(turn.served_at);
  lock.unlock();
  turn.worker.reset();
  Slot fresh = Worker::Start(program_).value_or(nullptr);
  lock.lock();
  turn.lane->push_back(std::move(fresh));
  --shares_[turn.claim.client].workers;
  HandOut();
}

void WorkerPool::HandOut() {
  for (Lane* lane : {&idle_, &idle_quick_}) {
    while (!lane->empty()) {
      auto takers = queue_ | std::views::filter([&](const Turn* it) {
                      return lane == &idle_ || it->claim.is_quick;
                    });
      const auto next = std::ranges::min_element(
          takers, {}, [&](const Turn* it) { return shares_[it->claim.client]; });
      if (next == takers.end()) break;
      Turn& turn = **next;
      queue_.erase(next.base());
      Share& share = shares_[turn.claim.client];
      share = {share.workers + 1, ++served_};
      turn.lane = lane;
      turn.served_at = running_since_.insert(running_since_.end(), Clock::now());
      turn.worker = std::move(lane->front());
      lane->pop_front();
      turn.served.notify_one();
    }
  }
}

WorkerPool::Load WorkerPool::load() const {
  const std::scoped_lock lock(mutex_);
  return {.waiting = queue_.size(),
          .busy = size_ - idle_.size(),
          .oldest_seconds = running_since_.empty() ? 0 : SecondsSince(running_since_.front())};
}

}  // namespace onnxmill
