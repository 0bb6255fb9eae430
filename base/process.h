// The process as a whole. Only the programs' main functions change its settings.

#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <thread>

namespace onnxmill {

// How a worker exits when an allocation fails. It could not build a message any more.
inline constexpr int kOutOfMemoryExit = 12;

// The least of the machine's memory, its control groups' limits and its own.
uint64_t UsableMemory();
// Empty if that sets no limit below the machine's own.
std::optional<uint64_t> MemoryOfControlGroup();
// It rises when the kernel kills a process of this one's control group for that.
uint64_t KillsForLackOfMemory();

// How many processors it can keep busy, by its CPU mask and its control groups' quotas.
int UsableProcessors();

// Raises the limit on open files as far as a process may by itself, and returns it.
uint64_t RaiseDescriptorLimit();

// Closes every descriptor above `last`, whoever opened it.
void CloseDescriptorsAfter(int last);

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
