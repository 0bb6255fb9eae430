#pragma once

#include <sys/types.h>

#include <chrono>
#include <filesystem>
#include <memory>
#include <optional>

#include "absl/functional/function_ref.h"
#include "base/error.h"
#include "onnxmill/worker/v1/worker.pb.h"
#include "worker/handle/channel.h"

namespace onnxmill {

// How soon a wait notices that it should end.
inline constexpr std::chrono::milliseconds kWatchInterval{50};

// Called with the latest progress whenever there is news, and at least every kWatchInterval.
// An error ends the wait, and is its result.
using Watcher = absl::FunctionRef<absl::Status(const v1::Progress&)>;

// Called when the job needs this much in all, beyond its allowance. An error ends the job.
using Granter = absl::FunctionRef<absl::Status(uint64_t bytes)>;

inline absl::Status GrantAll(uint64_t /*bytes*/) { return absl::OkStatus(); }

struct WorkerProgram {
  std::filesystem::path path;
  std::filesystem::path runtime;  // ONNX Runtime's library. Empty for the bundled one.
};

// onnxmill-worker, in the folder of the running program.
absl::StatusOr<WorkerProgram> FindWorkerProgram(const std::filesystem::path& runtime);

// A process that runs one job. It is dead by the time this object is gone, and exits by itself if
// its parent dies. One thread at a time.
class Worker {
 public:
  // Returns while the process is still starting.
  static absl::StatusOr<std::unique_ptr<Worker>> Start(const WorkerProgram& program);

  Worker(pid_t pid, Channel channel) : pid_(pid), channel_(std::move(channel)) {}
  Worker(const Worker&) = delete;
  Worker& operator=(const Worker&) = delete;
  ~Worker();

  bool is_alive() const { return !channel_.WaitForClose(std::chrono::milliseconds(0)); }
  // Whether the job ended with a crash, or for lack of memory.
  bool has_died() const { return wait_status_.has_value(); }

  // Waits for the process to be ready. At most once, and before Run.
  absl::StatusOr<v1::Capabilities> GetCapabilities();

  absl::StatusOr<worker::v1::JobResult> Run(const worker::v1::Job& job, Watcher watch,
                                            Granter grant = GrantAll);

 private:
  // Ends the process, and returns its wait status.
  int Reap();
  // The error for a process that stopped talking.
  absl::Status Crash(const v1::Progress& last);

  pid_t pid_;
  Channel channel_;
  std::optional<int> wait_status_;
};

}  // namespace onnxmill
