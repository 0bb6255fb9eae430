// Process-wide settings, for the programs' main functions. The libraries never touch these.

#pragma once

#include <functional>
#include <thread>

namespace onnxmill {

// Turns a closed pipe and a file size limit into errors, and tunes the allocator for streaming.
void SetUpProcess();

// Calls `on_signal`, on a thread of its own, for each SIGINT, SIGTERM and SIGHUP. Make it before
// any other thread starts: threads inherit the signal mask that this relies on.
class SignalWatcher {
 public:
  explicit SignalWatcher(std::function<void()> on_signal);
  SignalWatcher(const SignalWatcher&) = delete;
  SignalWatcher& operator=(const SignalWatcher&) = delete;
  ~SignalWatcher();

 private:
  std::jthread thread_;
};

}  // namespace onnxmill
