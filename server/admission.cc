#include "server/admission.h"

#include "base/size.h"
#include "base/text.h"

namespace onnxmill {

absl::Status Draining() {
  return Error(Reason::kDraining, "the server is shutting down.\nTry again, on another replica.");
}

Admission::Ticket::~Ticket() {
  if (owner_ == nullptr) return;
  const std::scoped_lock lock(owner_->mutex_);
  owner_->load_.reserved_bytes -= input_ + allowance_;
  if (--owner_->load_.jobs == 0) owner_->emptied_.notify_all();
}

absl::Status Admission::Ticket::RaiseAllowance(uint64_t bytes) {
  if (bytes <= allowance_) return absl::OkStatus();
  const std::scoped_lock lock(owner_->mutex_);
  ABSL_RETURN_IF_ERROR(owner_->CheckRoom(input_, bytes, input_ + allowance_));
  owner_->load_.reserved_bytes += bytes - allowance_;
  allowance_ = bytes;
  return absl::OkStatus();
}

absl::Status Admission::CheckRoom(uint64_t input, uint64_t allowance, uint64_t held) const {
  if (input > budget_ || allowance > budget_ - input) {
    return Error(Reason::kLimitExceeded, "the job needs ", FormatSize(input), " for its input and ",
                 FormatSize(allowance),
                 " for its output, more than the server's whole scratch budget of ",
                 FormatSize(budget_),
                 ".\nConvert it locally, or on a server with a larger --scratch-budget.");
  }
  if (const uint64_t free = budget_ - (load_.reserved_bytes - held); input + allowance > free) {
    return Error(Reason::kBusy, "the server is busy: the job needs ", FormatSize(input + allowance),
                 " of scratch space, and other jobs leave ", FormatSize(free), ".");
  }
  return absl::OkStatus();
}

absl::StatusOr<Admission::Ticket> Admission::Admit(uint64_t input_bytes) {
  const std::scoped_lock lock(mutex_);
  if (closed_) return Draining();
  ABSL_RETURN_IF_ERROR(CheckRoom(input_bytes, input_bytes, 0));
  if (load_.jobs >= max_jobs_) {
    return Error(Reason::kBusy, "the server is busy with ", Plural(load_.jobs, "job"), ".");
  }
  ++load_.jobs;
  load_.reserved_bytes += 2 * input_bytes;
  return Ticket(this, input_bytes);
}

void Admission::Close() {
  const std::scoped_lock lock(mutex_);
  closed_ = true;
}

bool Admission::WaitUntilEmpty(Clock::time_point deadline, const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  return emptied_.wait_until(lock, stop, deadline, [&] { return load_.jobs == 0; });
}

Admission::Load Admission::load() const {
  const std::scoped_lock lock(mutex_);
  return load_;
}

}  // namespace onnxmill
