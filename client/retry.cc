#include "client/retry.h"

#include <algorithm>
#include <cmath>

#include "absl/random/distributions.h"

namespace onnxmill::client {
namespace {

constexpr double kFirstSeconds = 0.1;
constexpr double kLongestSeconds = 10;
// A longer one would let newcomers take every place that comes free.
constexpr double kLongestBusySeconds = 1;
constexpr double kLongestHintSeconds = 60;
// With these, five retries take a minute.
constexpr double kFirstRemoteSeconds = 0.25;
constexpr double kLongestRemoteSeconds = 30;
// Of two replicas, all but one job in 250 then find the one that is free.
constexpr int kMostSearches = 7;
constexpr std::chrono::milliseconds kBetweenSearches{20};

}  // namespace

bool RetryPolicy::needs_a_free_worker() const {
  return retries_ > 0 && searches_ < kMostSearches && refusals_ == 0;
}

std::optional<Clock::duration> RetryPolicy::DelayAfter(const absl::Status& error,
                                                       std::chrono::milliseconds hint,
                                                       absl::BitGenRef random) {
  // A store has had its own tries.
  const bool may_pass =
      HasReason(error, Reason::kChecksumMismatch) ||
      (absl::IsUnavailable(error) && !HasReason(error, Reason::kStoreUnavailable));
  if (!may_pass || retries_ == 0 || hint.count() < 0) return std::nullopt;

  if (HasReason(error, Reason::kNoFreeWorker) && needs_a_free_worker()) {
    ++searches_;
    return kBetweenSearches;
  }

  const bool is_refusal = HasReason(error, Reason::kBusy) || HasReason(error, Reason::kDraining);
  if (is_refusal ? busy_wait_ <= Clock::duration::zero() : failures_ >= retries_) {
    return std::nullopt;
  }
  const int tries = is_refusal ? refusals_++ : failures_++;
  const double backoff =
      is_remote_ && HasReason(error, Reason::kUnreachable)
          ? std::min(std::ldexp(kFirstRemoteSeconds, 2 * tries), kLongestRemoteSeconds)
          : std::min(std::ldexp(kFirstSeconds, tries),
                     is_refusal ? kLongestBusySeconds : kLongestSeconds);
  const double asked = std::min(static_cast<double>(hint.count()) / 1000, kLongestHintSeconds);
  const Clock::duration delay =
      FromSeconds(std::max(backoff, asked) * absl::Uniform(random, 1.0, 1.5));
  if (is_refusal) busy_wait_ -= delay;
  return delay;
}

}  // namespace onnxmill::client
