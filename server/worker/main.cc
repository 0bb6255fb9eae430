// The only program that parses a model. It says what it can do, runs one job and exits.

#include <sys/stat.h>

#include <chrono>
#include <cstdlib>
#include <iostream>
#include <mutex>
#include <new>
#include <thread>
#include <vector>

#include "base/process.h"
#include "passes/pipeline/inspection.h"
#include "passes/pipeline/job.h"
#include "passes/pipeline/registry.h"
#include "server/worker/channel.h"

namespace onnxmill {
namespace {

// Passes on every change of stage, and counts of bytes at a rate that people can read.
class ProgressForwarder {
 public:
  explicit ProgressForwarder(const Channel& channel) : channel_(channel) {}

  void Forward(const v1::Progress& progress) {
    const auto now = std::chrono::steady_clock::now();
    const std::scoped_lock lock(mutex_);
    if (progress.bytes_total() > 0 && now - sent_ < std::chrono::milliseconds(100)) return;
    sent_ = now;
    worker::v1::Event event;
    *event.mutable_progress() = progress;
    channel_.Send(event).IgnoreError();  // If the parent is gone, so are we, soon.
  }

 private:
  const Channel& channel_;
  std::mutex mutex_;
  std::chrono::steady_clock::time_point sent_;
};

absl::StatusOr<worker::v1::JobResult> RunCatching(const worker::v1::Job& job,
                                                  std::span<const PassDescriptor> passes,
                                                  const Channel& channel) {
  ProgressForwarder forwarder(channel);
  try {
    if (job.inspect()) return InspectModel(job);
    return RunJob(job, passes, [&](const v1::Progress& progress) { forwarder.Forward(progress); });
  } catch (const std::bad_alloc&) {
    return Error(Reason::kLimitExceeded, "the job needs more memory than the worker may use.");
  }
}

absl::Status Serve(Channel& channel) {
  const std::vector<PassDescriptor> passes = AllPasses();
  worker::v1::Event event;
  *event.mutable_ready() = DescribeCapabilities(passes);
  ABSL_RETURN_IF_ERROR(channel.Send(event));

  worker::v1::Job job;
  ABSL_RETURN_IF_ERROR(channel.Receive(job, Channel::kForever).status());
  // The channel closes when the parent dies, however that happens.
  std::thread([&channel] {
    channel.WaitForClose(Channel::kForever);
    std::_Exit(EXIT_FAILURE);
  }).detach();

  if (absl::StatusOr<worker::v1::JobResult> result = RunCatching(job, passes, channel);
      result.ok()) {
    *event.mutable_result() = *std::move(result);
  } else {
    worker::v1::JobError& error = *event.mutable_error();
    error.set_code(result.status().raw_code());
    error.set_reason(ReasonName(result.status()));
    error.set_message(result.status().message());
  }
  return channel.Send(event);
}

}  // namespace
}  // namespace onnxmill

int main() {
  struct stat channel_info{};
  if (fstat(onnxmill::kWorkerChannelFd, &channel_info) != 0 || !S_ISSOCK(channel_info.st_mode)) {
    std::cerr << "onnxmill-worker is started by onnxmill and onnxmill-server, not by hand.\n";
    return 2;
  }
  onnxmill::SetUpProcess();
  std::set_new_handler([] { throw std::bad_alloc(); });  // Without one, mimalloc aborts.
  onnxmill::Channel channel{onnxmill::Descriptor(onnxmill::kWorkerChannelFd)};
  std::_Exit(onnxmill::Serve(channel).ok() ? EXIT_SUCCESS : EXIT_FAILURE);
}
