// Times as people type and read them.

#pragma once

#include <chrono>
#include <optional>
#include <stop_token>
#include <string>
#include <string_view>

namespace onnxmill {

using Clock = std::chrono::steady_clock;

// Reads "90", "1.5s", "5m" or "1h30m", in any letter case, up to ten years.
std::optional<double> ParseSeconds(std::string_view text);

// "250ms", "1m30s".
std::string FormatSeconds(double seconds);

inline Clock::duration FromSeconds(double seconds) {
  return std::chrono::ceil<Clock::duration>(std::chrono::duration<double>(seconds));
}

inline double ToSeconds(Clock::duration duration) {
  return std::chrono::duration<double>(duration).count();
}

inline double SecondsSince(Clock::time_point start) { return ToSeconds(Clock::now() - start); }

// False if a stop request cut it short.
bool Sleep(Clock::duration duration, const std::stop_token& stop);

}  // namespace onnxmill
