#include "stores/lease.h"

#include <algorithm>
#include <map>
#include <utility>

#include "absl/random/random.h"
#include "base/text.h"
#include "files/store.h"
#include "stores/tries.h"

namespace onnxmill::stores {
namespace {

constexpr std::chrono::seconds kRenewedAfter{2};
constexpr std::chrono::seconds kTrustedFor{5};
constexpr std::chrono::seconds kAbandonedAfter{12};
constexpr std::chrono::milliseconds kLongestPause{400};

// Its job may only have stalled. Once that goes on, nothing but their conditions stops its writes.
absl::Status BreakLock(Buckets& buckets, const FileStamp& lock) {
  absl::Status probe = buckets.PutMark(lock.url, std::string(32, '0')).status();
  if (probe.ok()) {
    return Error(Reason::kStoreRefused, "another job was killed or has stalled while it wrote to ",
                 Quote(PrefixOf(lock.url)),
                 ", and this store has no conditional writes to shut it out.\nMake sure that it "
                 "has ended, and delete ",
                 Quote(lock.url), ".");
  }
  if (!HasReason(probe, Reason::kInputChanged)) return probe;
  const absl::Status taken = buckets.PutMark(lock.url, lock.version).status();
  if (taken.ok()) return buckets.Delete(lock.url);
  return HasReason(taken, Reason::kInputChanged) ? absl::OkStatus() : taken;
}

}  // namespace

absl::StatusOr<std::unique_ptr<Lease>> Lease::Take(Buckets& buckets, const std::string& folder) {
  const std::string prefix = folder + ".onnxmill-lock-";
  std::map<std::string, Clock::time_point> first_seen;  // By URL and ETag.
  for (absl::BitGen random;;) {
    ABSL_ASSIGN_OR_RETURN(const auto others, buckets.List(prefix, /*is_deep=*/false));
    const Clock::time_point now = Clock::now();
    if (others.empty()) {
      const std::string url = prefix + NewMark();
      ABSL_ASSIGN_OR_RETURN(std::string etag, buckets.PutMark(url, std::nullopt));
      std::unique_ptr<Lease> lease(new Lease(buckets, url, std::move(etag), now));
      ABSL_ASSIGN_OR_RETURN(const auto all, buckets.List(prefix, /*is_deep=*/false));
      if (std::ranges::count(all, url, &FileStamp::url) == 0) {
        return Error(Reason::kStoreRefused, "the store does not list what was just written to ",
                     Quote(folder), ", so jobs cannot take turns there.\nWrite to a disk.");
      }
      if (all.size() == 1) return lease;
    }
    for (const FileStamp& lock : others) {
      const Clock::time_point since =
          first_seen.emplace(lock.url + lock.version, now).first->second;
      if (now - since > kAbandonedAfter) ABSL_RETURN_IF_ERROR(BreakLock(buckets, lock));
    }
    // By chance, so that two jobs that have both stepped back do not meet again.
    ABSL_RETURN_IF_ERROR(
        Pause(kLongestPause * absl::Uniform(random, 1, 100) / 100, buckets.http().settings()));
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
  buckets_.Delete(url_).IgnoreError();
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
