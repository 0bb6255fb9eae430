#include "server/watchdog.h"

#include <algorithm>
#include <utility>

#include "absl/cleanup/cleanup.h"

namespace onnxmill {
namespace {

// Looking now and then is cheaper than waking a thread for each of a thousand chunks a second.
constexpr std::chrono::milliseconds kPatrolInterval{100};

}  // namespace

void Patience::Record(Clock::duration waited, uint64_t bytes) {
  const Clock::duration earned =
      rate_ == 0 ? waited : FromSeconds(static_cast<double>(bytes) / static_cast<double>(rate_));
  left_ = std::min(limit_, left_ - waited + earned);
}

Watchdog::Watchdog() : thread_([this](const std::stop_token& stop) { Patrol(stop); }) {}

bool Watchdog::Guard(Clock::duration timeout, absl::FunctionRef<void()> operation,
                     absl::FunctionRef<void()> interrupt) {
  std::unique_lock lock(mutex_);
  const auto watch = watches_.insert(watches_.end(), {Clock::now() + timeout, interrupt});
  lock.unlock();
  const absl::Cleanup forget = [&] {
    if (!lock.owns_lock()) lock.lock();
    watches_.erase(watch);
  };
  operation();
  lock.lock();
  return !watch->fired;
}

void Watchdog::Patrol(const std::stop_token& stop) {
  while (Sleep(kPatrolInterval, stop)) {
    const std::scoped_lock lock(mutex_);
    const Clock::time_point now = Clock::now();
    for (Watch& watch : watches_) {
      if (now >= watch.deadline && !std::exchange(watch.fired, true)) watch.interrupt();
    }
  }
}

}  // namespace onnxmill
