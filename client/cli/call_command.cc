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

// `Request` is a Conversion or an Examination.
template <typename Request>
Request RequestOf(const call::v1::Call& call, Channel& channel, std::stop_source& stop) {
  Request request;
  request.samples.assign(call.samples().begin(), call.samples().end());
  request.trials = call.start().trials();
  if (call.start().has_verify()) request.verify = call.start().verify();
  request.stop = stop.get_token();
  if (call.timeout_seconds() > 0) {
    request.timeout =
        std::chrono::ceil<std::chrono::milliseconds>(FromSeconds(call.timeout_seconds()));
  }
  request.on_progress = [&channel, &stop](const v1::Progress& progress) {
    call::v1::Event event;
    *event.mutable_progress() = progress;
    if (!channel.Send(event).ok() || !channel.Receive(event, Channel::kForever).ok()) {
      stop.request_stop();
    }
  };
  return request;
}

absl::StatusOr<v1::Report> Answer(const call::v1::Call& call, Channel& channel,
                                  std::stop_source& stop) {
  const Connection connection = ConnectTo({.server = ClientOptionsOf(call.server(), channel),
                                           .threads = static_cast<int>(call.threads())});
  const v1::Start& start = call.start();
  if (start.task() == v1::TASK_UNSPECIFIED) {
    auto conversion = RequestOf<client::Conversion>(call, channel, stop);
    conversion.input = call.input();
    conversion.output = call.output();
    conversion.passes = start.passes();
    conversion.variants = start.variants();
    conversion.layout = start.output();
    conversion.checksums = call.checksums();
    return connection.converter->Convert(conversion);
  }
  auto examination = RequestOf<client::Examination>(call, channel, stop);
  examination.model = call.input();
  examination.other = call.output();
  if (start.task() == v1::TASK_COMPARE) return connection.examiner->Compare(examination);
  call::v1::Event event;
  ABSL_ASSIGN_OR_RETURN(*event.mutable_inspection(), connection.examiner->Inspect(examination));
  ABSL_RETURN_IF_ERROR(channel.Send(event));
  return v1::Report();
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
  const absl::StatusOr<v1::Report> result = Answer(call, channel, stop);
  call::v1::Event event;
  *event.mutable_report() = result.ok() ? *result : ReportOfFailure(result.status());
  channel.Send(event).IgnoreError();  // Python may have left.
  return absl::OkStatus();
}

}  // namespace onnxmill::cli
