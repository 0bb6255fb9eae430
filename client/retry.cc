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

}  // namespace

std::optional<Clock::duration> RetryPolicy::DelayAfter(const absl::Status& error,
                                                       std::chrono::milliseconds hint,
                                                       Clock::duration elapsed,
                                                       absl::BitGenRef random) {
  const bool may_pass = absl::IsUnavailable(error) || HasReason(error, Reason::kChecksumMismatch);
  if (!may_pass || retries_ == 0 || hint.count() < 0) return std::nullopt;

  const bool is_refusal = HasReason(error, Reason::kBusy) || HasReason(error, Reason::kDraining);
  if (is_refusal ? elapsed >= busy_wait_ : failures_ >= retries_) return std::nullopt;
  const double backoff = std::min(std::ldexp(kFirstSeconds, is_refusal ? refusals_++ : failures_++),
                                  is_refusal ? kLongestBusySeconds : kLongestSeconds);
  const double asked = std::min(static_cast<double>(hint.count()) / 1000, kLongestHintSeconds);
  return FromSeconds(std::max(backoff, asked) * absl::Uniform(random, 1.0, 1.5));
}

}  // namespace onnxmill::client
