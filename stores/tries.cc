#include "stores/tries.h"

#include <algorithm>
#include <cmath>
#include <mutex>
#include <thread>

#include "absl/random/random.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "aws/common/error.h"
#include "base/text.h"
#include "client/converter.h"

namespace onnxmill::stores {
namespace {

constexpr double kFirstWaitSeconds = 0.5;
constexpr double kLongestWaitSeconds = 20;
constexpr double kLongestAskedSeconds = 300;

bool IsAboutTls(int error) { return absl::StrContains(aws_error_name(error), "_TLS_"); }

absl::Status FailureOf(const Response& response, std::string_view url) {
  const std::optional<WebAddress> address = ParseWebAddress(response.address);
  const std::string place =
      absl::StrCat(Quote(address ? address->authority : ""), ", for ", Quote(url));
  if (response.status / 100 <= 2 && response.error != 0) {
    return Error(
        Reason::kStoreUnavailable,
        response.status == 0 ? "no answer came from " : "the connection broke to ", place, ": ",
        aws_error_str(response.error), "\n",
        IsAboutTls(response.error)
            ? "If it has an authority of its own, name that in SSL_CERT_FILE or AWS_CA_BUNDLE."
            : "Check the endpoint and any proxy, or try again later.");
  }
  const bool throttles = response.status == 429 || response.status == 503;
  return Error(Reason::kStoreUnavailable,
               throttles ? "requests are throttled at " : "requests fail at ", place,
               ", with the status ", response.status, ".\nTry again later.");
}

}  // namespace

absl::Status CheckGoesOn(const Settings& settings) {
  if (settings.stop.stop_requested()) return client::Cancelled();
  return settings.deadline && Clock::now() > *settings.deadline ? client::TimedOut()
                                                                : absl::OkStatus();
}

absl::Status Pause(Clock::duration time, const Settings& settings) {
  Sleep(settings.deadline ? std::min(time, *settings.deadline - Clock::now()) : time,
        settings.stop);
  return CheckGoesOn(settings);
}

bool MayPass(const Response& response) {
  const int status = response.status;
  if (status / 100 <= 2) return response.error != 0;
  return status == 408 || status == 429 || (status >= 500 && status <= 504 && status != 501);
}

absl::Status Tries::WaitAfter(const Response& response) {
  absl::Status failure = FailureOf(response, url_);
  // Most faults of a handshake are a certificate's, and those do not pass.
  const bool is_a_handshake = response.status == 0 && IsAboutTls(response.error);
  // Nobody should wait long for a job that is cancelled.
  const bool is_brief = is_a_handshake || (is_final_ && settings_.stop.stop_requested());
  if (failures_ >= std::min(settings_.retries, is_brief ? 2 : settings_.retries)) return failure;
  int asked = 0;
  if (!absl::SimpleAtoi(response.header("retry-after"), &asked) || is_brief) asked = 0;
  absl::BitGen random;
  const Clock::duration delay = FromSeconds(
      std::max(std::min(std::ldexp(kFirstWaitSeconds, failures_++), kLongestWaitSeconds),
               std::min<double>(asked, kLongestAskedSeconds)) *
      absl::Uniform(random, 1.0, 1.5));
  {
    static std::mutex one_at_a_time;
    const std::scoped_lock lock(one_at_a_time);
    settings_.on_retry(failure, std::chrono::ceil<std::chrono::milliseconds>(delay));
  }
  if (!is_final_) return Pause(delay, settings_);
  std::this_thread::sleep_for(delay);
  return absl::OkStatus();
}

}  // namespace onnxmill::stores
