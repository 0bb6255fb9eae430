#include "client/cli/call_command.h"

#include <fcntl.h>

#include <chrono>
#include <optional>
#include <thread>

#include "base/duration.h"
#include "client/cli/connection.h"
#include "client/cli/report_file.h"
#include "onnxmill/call/v1/call.pb.h"
#include "worker/handle/handle.h"

namespace onnxmill::cli {
namespace {

client::ClientOptions ClientOptionsOf(const call::v1::Server& server, const Channel& channel) {
  const auto on_retry = [&channel](const absl::Status& error, std::chrono::milliseconds delay) {
    call::v1::Event event;
    *event.mutable_retry()->mutable_error() = ReportOfFailure(error).error();
    event.mutable_retry()->set_seconds(std::chrono::duration<double>(delay).count());
    channel.Send(event).IgnoreError();
  };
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
          .on_retry = on_retry,
          .max_download_bytes = server.max_download_bytes()};
}

absl::StatusOr<v1::Report> WritePage(const call::v1::Call& call) {
  ABSL_ASSIGN_OR_RETURN(
      ReportFile page,
      ReportFile::Open("html", call.page().path(), {.models = {call.input(), call.output()}}));
  ABSL_RETURN_IF_ERROR(page.WriteHtml(call.page().report(), call.input(), call.output()));
  return v1::Report();
}

absl::StatusOr<v1::Report> Answer(const call::v1::Call& call, Channel& channel,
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
    call::v1::Event event;
    *event.mutable_progress() = progress;
    if (!channel.Send(event).ok() || !channel.Receive(event, Channel::kForever).ok()) {
      stop.request_stop();
    }
  };
  const Connection connection = ConnectTo({.server = ClientOptionsOf(call.server(), channel),
                                           .threads = static_cast<int>(call.threads()),
                                           .runtime = call.runtime()});
  ABSL_ASSIGN_OR_RETURN(client::JobResult result, connection->RunOnFileOrFolder(job));
  if (job.start.task() == v1::TASK_INSPECT) {
    call::v1::Event event;
    *event.mutable_inspection() = std::move(result.inspection);
    ABSL_RETURN_IF_ERROR(channel.Send(event));
  }
  return std::move(result.report);
}

}  // namespace

absl::Status RunCall(int descriptor, std::stop_source stop) {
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
  const absl::StatusOr<v1::Report> result =
      call.has_page() ? WritePage(call) : Answer(call, channel, stop);
  call::v1::Event event;
  *event.mutable_report() = result.ok() ? *result : ReportOfFailure(result.status());
  channel.Send(event).IgnoreError();  // Python may have left.
  return absl::OkStatus();
}

}  // namespace onnxmill::cli
