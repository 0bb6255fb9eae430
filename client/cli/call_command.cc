#include "client/cli/call_command.h"

#include <fcntl.h>

#include <chrono>
#include <mutex>
#include <optional>
#include <thread>

#include "base/duration.h"
#include "client/cli/connection.h"
#include "client/cli/raw_samples.h"
#include "client/cli/receipt.h"
#include "client/cli/report_file.h"
#include "onnxmill/call/v1/call.pb.h"
#include "worker/handle/handle.h"

namespace onnxmill::cli {
namespace {

// Any thread may tell of a retry.
class Events {
 public:
  explicit Events(Channel& channel) : channel_(channel) {}

  absl::Status Send(const call::v1::Event& event) {
    const std::scoped_lock lock(mutex_);
    return channel_.Send(event);
  }

  // Whether Python wants the job to go on.
  bool Show(const v1::Progress& progress) {
    call::v1::Event event;
    *event.mutable_progress() = progress;
    return Send(event).ok() && channel_.Receive(event, Channel::kForever).ok();
  }

  void TellOfRetry(const absl::Status& error, std::chrono::milliseconds delay) {
    call::v1::Event event;
    *event.mutable_retry()->mutable_error() = ReportOfFailure(error).error();
    event.mutable_retry()->set_seconds(std::chrono::duration<double>(delay).count());
    Send(event).IgnoreError();
  }

 private:
  Channel& channel_;
  std::mutex mutex_;
};

client::ClientOptions ClientOptionsOf(const call::v1::Server& server, Events& events) {
  return {.address = server.address(),
          .tls = {.enabled = server.tls(),
                  .ca = server.tls_ca(),
                  .certificate = server.tls_cert(),
                  .key = server.tls_key(),
                  .server_name = server.tls_server_name()},
          .token = server.token(),
          .token_file = server.token_file(),
          .allow_plaintext_token = server.allow_plaintext_token(),
          .retries = static_cast<int>(server.retries()),
          .on_retry = std::bind_front(&Events::TellOfRetry, &events),
          .max_download_bytes = server.max_download_bytes()};
}

absl::StatusOr<v1::Report> WritePage(const call::v1::Call& call) {
  ABSL_ASSIGN_OR_RETURN(
      ReportFile page,
      ReportFile::Open("html", call.page().path(), {.models = {call.input(), call.output()}}));
  ABSL_RETURN_IF_ERROR(page.WriteHtml(call.page().report(), call.input(), call.output()));
  return v1::Report();
}

absl::StatusOr<v1::Report> Fetch(const call::v1::Call& call) {
  ABSL_RETURN_IF_ERROR(
      call.fetch() == call::v1::FETCH_RAW_SAMPLES
          ? FetchRawSamples(call.input(), call.output())
          : FetchPreparationSettings(PreparationFolder(call.input(), call.preprocessor()),
                                     call.output()));
  return v1::Report();
}

void AdmitPaths(call::v1::Call& call, stores::Router& router) {
  for (std::string* path :
       {call.mutable_input(), call.mutable_output(), call.mutable_preprocessor()}) {
    *path = router.Admit(*path);
  }
  for (auto* paths : {call.mutable_samples(), call.mutable_left_out()}) {
    for (std::string& path : *paths) path = router.Admit(path);
  }
}

absl::StatusOr<v1::Report> Answer(const call::v1::Call& call, Events& events,
                                  std::stop_source& stop) {
  client::Job job = {.start = call.start(),
                     .input = call.input(),
                     .target = call.output(),
                     .samples = {call.samples().begin(), call.samples().end()},
                     .checksums = call.checksums(),
                     .stop = stop.get_token(),
                     .only = {call.only().begin(), call.only().end()},
                     .left_out = {call.left_out().begin(), call.left_out().end()}};
  if (call.timeout_seconds() > 0) {
    job.timeout = std::chrono::ceil<std::chrono::milliseconds>(FromSeconds(call.timeout_seconds()));
  }
  job.on_progress = [&](const v1::Progress& progress) {
    if (!events.Show(progress)) stop.request_stop();
  };
  const Connection connection = ConnectTo({.server = ClientOptionsOf(call.server(), events),
                                           .threads = static_cast<int>(call.threads()),
                                           .runtime = call.runtime()});
  if (call.if_changed()) {
    return RunIfChanged({.job = job, .runtime = call.runtime()}, *connection,
                        [&](std::vector<WrittenFile>& written) -> absl::StatusOr<v1::Report> {
                          job.written = &written;
                          ABSL_ASSIGN_OR_RETURN(client::JobResult result,
                                                connection->RunOnFileOrFolder(job));
                          return std::move(result.report);
                        });
  }
  ABSL_ASSIGN_OR_RETURN(client::JobResult result, connection->RunOnFileOrFolder(job));
  if (job.start.task() == v1::TASK_INSPECT) {
    call::v1::Event event;
    *event.mutable_inspection() = std::move(result.inspection);
    ABSL_RETURN_IF_ERROR(events.Send(event));
  }
  return std::move(result.report);
}

}  // namespace

absl::Status RunCall(int descriptor, std::stop_source stop, stores::Router& router) {
  Channel channel{Descriptor(descriptor)};
  call::v1::Call call;
  if (fcntl(descriptor, F_SETFD, FD_CLOEXEC) != 0 ||
      !channel.Receive(call, Channel::kForever).ok()) {
    return Error(Reason::kBadUsage, "this command is only for the Python package.");
  }
  const std::jthread watcher([&] {
    channel.WaitForClose(Channel::kForever);
    stop.request_stop();
  });
  Events events(channel);
  AdmitPaths(call, router);
  stores::Settings& settings = router.settings();
  settings.on_retry = std::bind_front(&Events::TellOfRetry, &events);
  if (call.has_server()) settings.retries = static_cast<int>(call.server().retries());
  if (call.timeout_seconds() > 0) {
    settings.deadline = Clock::now() + FromSeconds(call.timeout_seconds());
  }
  const absl::StatusOr<v1::Report> result = call.has_page() ? WritePage(call)
                                            : call.fetch() != call::v1::FETCH_UNSPECIFIED
                                                ? Fetch(call)
                                                : Answer(call, events, stop);
  call::v1::Event event;
  *event.mutable_report() = result.ok() ? *result : ReportOfFailure(result.status());
  channel.Send(event).IgnoreError();  // Python may have left.
  return absl::OkStatus();
}

}  // namespace onnxmill::cli
