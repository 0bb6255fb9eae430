#include "server/lobby.h"

#include "absl/cleanup/cleanup.h"

namespace onnxmill {
namespace {

absl::Status Crowded() {
  return Error(Reason::kBusy, "the server is busy with calls that have not sent their start.");
}

}  // namespace

absl::Status Lobby::Seat(absl::FunctionRef<absl::Status()> wait,
                         absl::FunctionRef<void(const absl::Status&)> evict) {
  std::unique_lock lock(mutex_);
  Guest guest = {Clock::now(), evict};
  if (guests_.size() >= seats_) {
    Guest& oldest = *guests_.front();
    if (guest.since - oldest.since < grace_) return Crowded();
    oldest.is_evicted = true;
    oldest.evict(Crowded());
    guests_.pop_front();
  }
  guests_.push_back(&guest);
  lock.unlock();
  const absl::Cleanup leave = [&] {
    if (!lock.owns_lock()) lock.lock();
    guests_.remove(&guest);
  };
  const absl::Status status = wait();
  lock.lock();
  return guest.is_evicted ? Crowded() : status;
}

}  // namespace onnxmill
