#include "base/duration.h"

#include <cmath>
#include <condition_variable>
#include <mutex>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_replace.h"
#include "absl/time/time.h"

namespace onnxmill {

std::optional<double> ParseSeconds(std::string_view text) {
  constexpr double kTenYears = 10 * 365 * 86'400;
  const std::string plain = absl::StrReplaceAll(absl::AsciiStrToLower(text), {{" ", ""}});
  double seconds = 0;
  if (absl::Duration duration; absl::ParseDuration(plain, &duration)) {
    seconds = absl::ToDoubleSeconds(duration);
  } else if (!absl::SimpleAtod(plain, &seconds)) {
    return std::nullopt;
  }
  return seconds >= 0 && seconds <= kTenYears ? std::optional(seconds) : std::nullopt;
}

std::string FormatSeconds(double seconds) {
  return absl::FormatDuration(absl::Milliseconds(std::llround(seconds * 1000)));
}

bool Sleep(Clock::duration duration, const std::stop_token& stop) {
  std::mutex mutex;
  std::unique_lock lock(mutex);
  return !std::condition_variable_any().wait_for(lock, stop, duration,
                                                 [&] { return stop.stop_requested(); });
}

}  // namespace onnxmill
