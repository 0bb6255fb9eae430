#include "stores/lease.h"

#include <utility>

#include "stores/tries.h"

namespace onnxmill::stores {
namespace {

constexpr std::chrono::seconds kRenewedAfter{2};
constexpr std::chrono::seconds kTrustedFor{5};
constexpr std::chrono::seconds kAbandonedAfter{12};
constexpr std::chrono::milliseconds kAskedEvery{200};

}  // namespace

absl::StatusOr<std::unique_ptr<Lease>> Lease::Take(Buckets& buckets, const std::string& folder) {
  const std::string url = folder + ".onnxmill-lock";
  std::string held;  // The ETag of another's.
  for (Clock::time_point since = Clock::now();;) {
    if (const Clock::time_point now = Clock::now(); held.empty() || now - since > kAbandonedAfter) {
      absl::StatusOr<std::string> etag = buckets.PutMark(url, held);
      if (etag.ok()) return std::unique_ptr<Lease>(new Lease(buckets, url, *std::move(etag), now));
      if (!HasReason(etag.status(), Reason::kInputChanged)) return etag.status();
    }
    ABSL_RETURN_IF_ERROR(Pause(kAskedEvery, buckets.http().settings()));
    ABSL_ASSIGN_OR_RETURN(const std::string seen, buckets.ETagOf(url));
    if (std::exchange(held, seen) != seen) since = Clock::now();
  }
}

Lease::Lease(Buckets& buckets, std::string url, std::string etag, Clock::time_point written)
    : buckets_(buckets), url_(std::move(url)), etag_(std::move(etag)), written_(written) {
  renewer_ = std::jthread([this](const std::stop_token& stop) {
    while (Sleep(kRenewedAfter, stop) && RenewIfOlderThan({}).ok()) {
    }
  });
}

Lease::~Lease() {
  renewer_.request_stop();
  renewer_.join();
  if (Check().ok()) buckets_.Delete(url_).IgnoreError();
}

absl::Status Lease::Check() { return RenewIfOlderThan(kTrustedFor); }

absl::Status Lease::RenewIfOlderThan(Clock::duration age) {
  const std::scoped_lock lock(mutex_);
  const Clock::time_point now = Clock::now();
  if (now - written_ < age) return absl::OkStatus();
  ABSL_ASSIGN_OR_RETURN(etag_, buckets_.PutMark(url_, etag_));
  written_ = now;
  return absl::OkStatus();
}

}  // namespace onnxmill::stores
