// The only program that parses a model. It says what it can do, runs one job and exits.

#include <sys/prctl.h>
#include <sys/stat.h>

#include <cstdlib>
#include <functional>
#include <iostream>
#include <mutex>
#include <thread>
#include <vector>

#include "base/duration.h"
#include "base/process.h"
#include "engine/runtime/library.h"
#include "passes/registry.h"
#include "protocol/failed_report.h"
#include "worker/capabilities.h"
#include "worker/confinement/confinement.h"
#include "worker/handle/channel.h"
#include "worker/inspection.h"
#include "worker/job.h"
#include "worker/step.h"
#include "worker/verification.h"

namespace onnxmill {
namespace {

// The worker's side of a running job. Threads may share it.
class Parent {
 public:
  Parent(Channel& channel, const worker::v1::Job& job) : channel_(channel), job_(job) {}

  // Passes on every change of stage, and counts at a rate that people can read.
  void Show(const v1::Progress& progress) {
    const std::scoped_lock lock(mutex_);
    if ((progress.bytes_total() > 0 || progress.has_run()) && SecondsSince(shown_) < 0.1) return;
    shown_ = Clock::now();
    worker::v1::Event event;
    *event.mutable_progress() = progress;
    channel_.Send(event).IgnoreError();  // If the parent is gone, so are we, soon.
  }

  absl::Status Reserve(uint64_t bytes) {
    const std::scoped_lock lock(mutex_);
    reserved_ += bytes;
    if (!job_.has_allowance_bytes() || reserved_ <= job_.allowance_bytes()) return absl::OkStatus();
    worker::v1::Event event;
    event.set_needs_bytes(reserved_);
    ABSL_RETURN_IF_ERROR(channel_.Send(event));
    worker::v1::Grant grant;
    return channel_.Receive(grant, Channel::kForever).status();
  }

 private:
  Channel& channel_;
  const worker::v1::Job& job_;
  std::mutex mutex_;
  Clock::time_point shown_;
  uint64_t reserved_ = 0;
};

absl::StatusOr<worker::v1::JobResult> Run(const worker::v1::Job& job,
                                          std::span<const PassDescriptor> passes,
                                          Channel& channel) {
  if (job.only_checks_options()) {
    ABSL_RETURN_IF_ERROR(PlanSteps(job.start().passes(), /*has_samples=*/true, passes).status());
    return worker::v1::JobResult();
  }
  Parent parent(channel, job);
  const ProgressSink show = std::bind_front(&Parent::Show, &parent);
  const ReserveSpace reserve = std::bind_front(&Parent::Reserve, &parent);
  if (job.start().task() == v1::TASK_INSPECT) return InspectModel(job, reserve);
  if (job.start().task() == v1::TASK_COMPARE) return CompareModels(job, show, reserve);
  return RunJob(job, passes, show, reserve);
}

worker::v1::Event ToEvent(absl::StatusOr<worker::v1::JobResult> result) {
  worker::v1::Event event;
  if (result.ok()) {
    *event.mutable_result() = *std::move(result);
  } else {
    worker::v1::JobError& error = *event.mutable_error();
    error.set_code(result.status().raw_code());
    error.set_reason(ReasonName(result.status()));
    error.set_message(result.status().message());
    if (std::optional<v1::Report> report = ReportOf(result.status())) {
      *error.mutable_report() = *std::move(report);
    }
  }
  return event;
}

absl::Status Serve(Channel& channel, const std::filesystem::path& runtime) {
  if (const absl::Status status = LoadRuntime(runtime); !status.ok()) {
    ABSL_RETURN_IF_ERROR(channel.Send(ToEvent(status)));
    // The parent may send its job before it listens.
    worker::v1::Job unused;
    return channel.Receive(unused, Channel::kForever).status();
  }
  const std::vector<PassDescriptor> passes = AllPasses();
  worker::v1::Event ready;
  *ready.mutable_ready() = DescribeCapabilities(passes);
  *ready.mutable_ready()->mutable_sandbox() = AvailableSandbox();
  ABSL_RETURN_IF_ERROR(channel.Send(ready));

  worker::v1::Job job;
  ABSL_RETURN_IF_ERROR(channel.Receive(job, Channel::kForever).status());
  if (absl::Status status = Confine(job); !status.ok()) return channel.Send(ToEvent(status));
  // The channel closes when the parent dies, however that happens.
  std::thread([&channel] {
    channel.WaitForClose(Channel::kForever);
    std::_Exit(EXIT_FAILURE);
  }).detach();

  if (job.only_checks_options()) prctl(PR_SET_NAME, "onnxmill-check");
  while (job.only_checks_options()) {
    ABSL_RETURN_IF_ERROR(channel.Send(ToEvent(Run(job, passes, channel))));
    ABSL_RETURN_IF_ERROR(channel.Receive(job, Channel::kForever).status());
  }
  return channel.Send(ToEvent(Run(job, passes, channel)));
}

}  // namespace
}  // namespace onnxmill

int main(int argc, char** argv) {
  struct stat channel_info{};
  if (fstat(onnxmill::kWorkerChannelFd, &channel_info) != 0 || !S_ISSOCK(channel_info.st_mode)) {
    std::cerr << "onnxmill-worker is started by onnxmill and onnxmill-server, not by hand.\n";
    return 2;
  }
  onnxmill::CloseDescriptorsAfter(onnxmill::kWorkerChannelFd);
  onnxmill::SetUpProcess();

  onnxmill::Channel channel{onnxmill::Descriptor(onnxmill::kWorkerChannelFd)};
  std::_Exit(onnxmill::Serve(channel, argc > 1 ? argv[1] : "").ok() ? EXIT_SUCCESS : EXIT_FAILURE);
}
