#include "server/option_checker.h"

#include <chrono>

#include "base/duration.h"

namespace onnxmill {

absl::Status OptionChecker::Check(const Chain& chain) {
  if (chain.empty()) return absl::OkStatus();
  worker::v1::Job job;
  job.set_only_checks_options(true);
  *job.mutable_start()->mutable_passes() = chain;

  const std::scoped_lock lock(mutex_);
  if (worker_ == nullptr || !worker_->is_alive()) {
    worker_ = Worker::Start(program_).value_or(nullptr);
  }
  if (worker_ == nullptr) return absl::OkStatus();
  const Clock::time_point deadline = Clock::now() + std::chrono::seconds(5);
  const auto watch = [&](const v1::Progress&) {
    return Clock::now() < deadline ? absl::OkStatus() : Error(Reason::kTimeout, "no answer.");
  };
  absl::Status status = worker_->Run(job, watch).status();
  if (status.ok() || HasReason(status, Reason::kBadOption)) return status;
  worker_.reset();
  return absl::OkStatus();
}

}  // namespace onnxmill
