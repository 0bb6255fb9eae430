#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"

namespace onnxmill {

// How to run a loop over many bytes.
struct Execution {
  int threads = 1;
  // Called from any of the threads.
  std::function<void(uint64_t done, uint64_t total)> on_progress = [](uint64_t, uint64_t) {};
};

// The number of threads to use when the user named none: the usable cores, up to the point where
// storage is the limit.
int DefaultThreads();

// Calls `task(0)` to `task(count - 1)` on up to `threads` threads, the caller's among them. Stops
// early on an error and returns that of the lowest index, whatever the number of threads.
absl::Status ParallelFor(int threads, size_t count, absl::FunctionRef<absl::Status(size_t)> task);

}  // namespace onnxmill
