#include "base/parallel.h"

#include <algorithm>
#include <atomic>
#include <mutex>
#include <thread>
#include <utility>
#include <vector>

#include "base/process.h"

namespace onnxmill {

int DefaultThreads() {
  static const int kThreads = std::clamp(UsableProcessors(), 1, 8);
  return kThreads;
}

absl::Status ParallelFor(int threads, size_t count, absl::FunctionRef<absl::Status(size_t)> task) {
  std::atomic<size_t> next = 0;
  std::mutex mutex;
  size_t failed_index = count;
  absl::Status error;

  const auto work = [&] {
    for (size_t index = next++; index < count; index = next++) {
      absl::Status status = task(index);
      if (status.ok()) continue;
      next = count;
      const std::scoped_lock lock(mutex);
      if (index < failed_index) {
        failed_index = index;
        error = std::move(status);
      }
    }
  };
  {
    std::vector<std::jthread> helpers;
    for (size_t i = 1; i < std::min<size_t>(threads, count); ++i) helpers.emplace_back(work);
    work();
  }
  return error;
}

}  // namespace onnxmill
