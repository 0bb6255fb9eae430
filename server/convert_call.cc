#include "server/convert_call.h"

#include <algorithm>
#include <thread>
#include <utility>
#include <vector>

#include "absl/random/random.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "base/text.h"
#include "passes/wire/staged_output.h"
#include "proto/chunks.h"
#include "proto/message_parts.h"

namespace onnxmill {
namespace {

// Well inside the promised 5 s, which keeps proxies from taking the stream for idle.
constexpr std::chrono::seconds kHeartbeat{2};

std::string NewJobId() {
  absl::BitGen random;
  return absl::StrFormat("%012x", absl::Uniform<uint64_t>(random) >> 16);
}

}  // namespace

ConvertCall::ConvertCall(const ServerState& server, grpc::ServerContext& context, Stream& stream)
    : server_(server),
      context_(context),
      stream_(stream),
      id_(NewJobId()),
      request_(server.capabilities) {}

absl::Status ConvertCall::Run() {
  ABSL_RETURN_IF_ERROR(ReadRequest());
  ABSL_ASSIGN_OR_RETURN(const JobFolder folder, server_.scratch.Admit(TotalSize(request_.files())));
  v1::ConvertResponse acceptance;
  acceptance.mutable_accepted()->set_job_id(id_);
  ABSL_RETURN_IF_ERROR(Send(acceptance));

  ABSL_RETURN_IF_ERROR(ReceiveInputs(folder));
  ABSL_ASSIGN_OR_RETURN(worker::v1::JobResult result, Work(folder));
  // Freeing gigabytes of cached pages takes a while, and the client need not wait for it.
  const std::jthread remover([&] { folder.RemoveInputs(); });
  return SendOutputs(folder, std::move(result));
}

absl::Status ConvertCall::ReadRequest() {
  for (v1::ConvertRequest message; !request_.is_complete();) {
    if (!stream_.Read(&message)) {
      ABSL_RETURN_IF_ERROR(CheckClientIsThere());
      return Error(Reason::kProtocolMisuse, "the stream ended before start and its list of files.");
    }
    ABSL_RETURN_IF_ERROR(request_.Add(message));
  }
  return absl::OkStatus();
}

absl::Status ConvertCall::ReceiveInputs(const JobFolder& folder) {
  ChunkReceiver receiver(request_.files(), folder.inputs());
  for (v1::ConvertRequest message; stream_.Read(&message);) {
    if (!message.has_chunk()) {
      return Error(Reason::kProtocolMisuse, "only chunks may follow the list of files.");
    }
    ABSL_RETURN_IF_ERROR(receiver.Receive(message.chunk()));
    bytes_received_ = receiver.bytes_received();
  }
  ABSL_RETURN_IF_ERROR(CheckClientIsThere());
  absl::Status complete = receiver.Finish();
  if (complete.ok()) return complete;
  // gRPC may end the reading before it marks the call as cancelled. A write tells for sure.
  v1::ConvertResponse probe;
  probe.mutable_progress();
  ABSL_RETURN_IF_ERROR(Send(probe));
  return complete;
}

absl::StatusOr<worker::v1::JobResult> ConvertCall::Work(const JobFolder& folder) {
  worker::v1::Job job = request_.ToJob(folder.inputs(), folder.outputs());
  job.set_threads(server_.threads_per_job);

  v1::ConvertResponse last;
  Clock::time_point last_sent;
  return server_.pool.Run(job, [&](const v1::Progress& progress) -> absl::Status {
    ABSL_RETURN_IF_ERROR(CheckClientIsThere());
    const bool is_news = progress.SerializeAsString() != last.progress().SerializeAsString();
    if (!is_news && Clock::now() - last_sent < kHeartbeat) return absl::OkStatus();
    *last.mutable_progress() = progress;
    last_sent = Clock::now();
    return Send(last);
  });
}

absl::Status ConvertCall::SendOutputs(const JobFolder& folder, worker::v1::JobResult result) {
  const std::vector<v1::File> files(result.files().begin(), result.files().end());
  v1::ConvertResponse response;
  for (v1::FileList& part : SplitFileList(files)) {
    *response.mutable_files() = std::move(part);
    ABSL_RETURN_IF_ERROR(Send(response));
  }
  for (uint32_t i = 0; i < files.size(); ++i) {
    ABSL_RETURN_IF_ERROR(
        SendChunks(i, files[i], NumberedFile(folder.outputs(), i), [&](v1::Chunk chunk) {
          bytes_sent_ += chunk.data().size();
          *response.mutable_chunk() = std::move(chunk);
          return Send(response);
        }));
  }
  result.mutable_report()->set_job_id(id_);
  for (v1::Report& part : SplitReport(std::move(*result.mutable_report()))) {
    *response.mutable_report() = std::move(part);
    ABSL_RETURN_IF_ERROR(Send(response));
  }
  return absl::OkStatus();
}

absl::Status ConvertCall::Send(const v1::ConvertResponse& response) {
  return stream_.Write(response) ? absl::OkStatus() : ClientLeft();
}

absl::Status ConvertCall::CheckClientIsThere() const {
  return context_.IsCancelled() ? ClientLeft() : absl::OkStatus();
}

absl::Status ConvertCall::ClientLeft() const {
  // The client's clock for the deadline started a little before ours.
  if (std::chrono::system_clock::now() + kWatchInterval >= context_.deadline()) {
    return Error(Reason::kTimeout, "the call's deadline passed.");
  }
  return Error(Reason::kCancelled, "the call was cancelled.");
}

std::string ConvertCall::Describe() const {
  const auto model = std::ranges::find(request_.files(), v1::FILE_ROLE_MODEL, &v1::File::role);
  const std::string passes =
      absl::StrJoin(request_.passes(), ",",
                    [](std::string* out, const v1::Pass& pass) { out->append(pass.name()); });
  return absl::StrFormat("job=%s peer=%s model=%s passes=%s received=%d sent=%d seconds=%.3f", id_,
                         Printable(context_.peer()),
                         Quote(model != request_.files().end() ? model->name() : ""), Quote(passes),
                         bytes_received_, bytes_sent_,
                         std::chrono::duration<double>(Clock::now() - start_).count());
}

}  // namespace onnxmill
