#pragma once

#include <chrono>
#include <functional>
#include <optional>
#include <stop_token>

#include "base/duration.h"
#include "base/error.h"

namespace onnxmill::stores {

// What holds for every request to a store.
struct Settings {
  std::stop_token stop;
  std::optional<Clock::time_point> deadline;
  // How often a request is made again, after throttling or a lost connection, with no progress.
  int retries = 5;
  // Called from any thread, one at a time, before each wait.
  std::function<void(const absl::Status& error, std::chrono::milliseconds delay)> on_retry =
      [](const absl::Status&, std::chrono::milliseconds) {};
};

}  // namespace onnxmill::stores
