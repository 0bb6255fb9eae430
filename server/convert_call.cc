#include "server/convert_call.h"

#include <algorithm>
#include <optional>
#include <ranges>
#include <thread>
#include <utility>
#include <vector>

#include "absl/random/random.h"
#include "absl/strings/str_format.h"
#include "base/text.h"
#include "files/staged_output.h"
#include "protocol/chunks.h"
#include "protocol/failed_report.h"
#include "protocol/message_parts.h"
#include "protocol/transport.h"
#include "server/time_limit.h"

namespace onnxmill {
namespace {

// Well inside the promised 5 s, which keeps proxies from taking the stream for idle.
constexpr std::chrono::seconds kHeartbeat{2};

std::string NewJobId() {
  absl::BitGen random;
  return absl::StrFormat("%012x", absl::Uniform<uint64_t>(random) >> 16);
}

std::string HeaderAsText(const grpc::ServerContext& context, const char* name) {
  const auto found = context.client_metadata().find(name);
  if (found == context.client_metadata().end()) return "";
  return Shorten(Printable({found->second.data(), found->second.size()}), 128);
}

}  // namespace

ConvertCall::ConvertCall(ServerState& server, grpc::ServerContext& context,
                         ClientStream::Raw& stream)
    : server_(server),
      context_(context),
      stream_(server, context, stream),
      request_(server.capabilities) {
  entry_.set_job_id(NewJobId());
  entry_.set_peer(Printable(context.peer()));
  entry_.set_traceparent(HeaderAsText(context, kTraceHeader));
  entry_.set_request_id(HeaderAsText(context, "x-request-id"));
}

absl::Status ConvertCall::Run(const std::string& client) {
  entry_.set_client(client);
  ABSL_RETURN_IF_ERROR(server_.lobby.Seat([&] { return ReadRequest(); },
                                          [&](const absl::Status& why) { stream_.Cancel(why); }));
  ABSL_RETURN_IF_ERROR(server_.option_checker.Check(request_.shared_passes()));
  for (const v1::Variant& variant : request_.variants()) {
    ABSL_RETURN_IF_ERROR(OfVariant(server_.option_checker.Check(variant.passes()), variant.name()));
  }
  Demand demand = request_.DemandOf(client, server_.settings.quick_worker_memory);
  demand.needs_a_free_worker = context_.client_metadata().contains(kFreeWorkerHeader);
  // In this order, the files are gone before their space is given to another job.
  ABSL_ASSIGN_OR_RETURN(Admission::Ticket ticket, server_.admission.Admit(demand));
  ABSL_ASSIGN_OR_RETURN(const JobFolder folder, server_.scratch.CreateJobFolder());
  Log(Severity::kInfo, "accepted", "", Describe());
  v1::ConvertResponse acceptance;
  acceptance.mutable_accepted()->set_job_id(entry_.job_id());
  acceptance.mutable_accepted()->set_skip_withheld(request_.skips_withheld());
  acceptance.mutable_accepted()->set_variants(request_.variants().size());
  acceptance.mutable_accepted()->set_task(request_.task());
  ticket.NoteTransfer(0);
  ABSL_RETURN_IF_ERROR(stream_.Write(acceptance));
  ABSL_RETURN_IF_ERROR(ReceiveInputs(folder, ticket));
  ticket.EndTransfer();

  absl::StatusOr<worker::v1::JobResult> worked = Work(folder, ticket, demand);
  if (ticket.next_try() > 0) {
    context_.AddTrailingMetadata(kScratchTrailer, absl::StrCat(ticket.next_try()));
  }
  ticket.NoteTransfer(0);
  if (std::optional<v1::Report> failed = ReportOf(worked.status())) {
    ABSL_RETURN_IF_ERROR(SendReport(*std::move(failed)));
  }
  ABSL_ASSIGN_OR_RETURN(worker::v1::JobResult result, std::move(worked));
  for (const v1::PassReport& pass : result.report().passes()) {
    server_.metrics.CountPass(pass.name(), pass.seconds());
  }
  for (const v1::Report& variant : result.report().variants()) {
    for (const v1::PassReport& pass :
         variant.passes() | std::views::drop(result.report().passes_size())) {
      server_.metrics.CountPass(pass.name(), pass.seconds());
    }
  }
  if (request_.task() != v1::TASK_UNSPECIFIED) return SendFindings(std::move(result));
  // Freeing gigabytes of cached pages takes a while, and the client need not wait for it.
  const std::jthread remover([&] { folder.RemoveInputs(); });
  return SendOutputs(folder, ticket, std::move(result));
}

absl::Status ConvertCall::ReadRequest() {
  for (v1::ConvertRequest message; !request_.is_complete();) {
    ABSL_ASSIGN_OR_RETURN(const bool arrived, stream_.Read(message));
    if (!arrived) {
      return Error(Reason::kProtocolMisuse, "the stream ended before start and its list of files.");
    }
    ABSL_RETURN_IF_ERROR(request_.Add(message));
  }
  return absl::OkStatus();
}

absl::Status ConvertCall::ReceiveInputs(const JobFolder& folder, Admission::Ticket& ticket) {
  ChunkReceiver receiver(request_.files(), folder.inputs());
  for (v1::ConvertRequest message;;) {
    ABSL_ASSIGN_OR_RETURN(const bool arrived, stream_.Read(message));
    if (!arrived) break;
    if (!message.has_chunk() || message.chunk().has_copy()) {
      return Error(Reason::kProtocolMisuse, "only chunks of data may follow the list of files.");
    }
    ABSL_RETURN_IF_ERROR(receiver.Receive(message.chunk()));
    ticket.NoteTransfer(message.chunk().data().size());
    server_.metrics.CountReceived(message.chunk().data().size());
    entry_.set_received_bytes(static_cast<double>(receiver.bytes_received()));
  }
  absl::Status complete = receiver.Finish();
  if (complete.ok()) return complete;
  // gRPC may end the reading before it marks the call as cancelled. A write tells for sure.
  v1::ConvertResponse probe;
  probe.mutable_progress();
  ABSL_RETURN_IF_ERROR(stream_.Write(probe));
  return complete;
}

absl::StatusOr<worker::v1::JobResult> ConvertCall::Work(const JobFolder& folder,
                                                        Admission::Ticket& ticket,
                                                        const Demand& demand) {
  worker::v1::Job job = request_.ToJob(folder.inputs(), folder.outputs());
  job.set_threads(server_.settings.threads);
  job.set_allowance_bytes(ticket.allowance());

  const Clock::time_point queued = Clock::now();
  std::optional<Clock::time_point> started;
  TimeLimit limit(server_.limits().job_timeout_seconds());
  v1::ConvertResponse last;
  Clock::time_point last_sent;
  const auto watch = [&](const v1::Progress& progress) -> absl::Status {
    ABSL_RETURN_IF_ERROR(stream_.CheckOpen());
    if (progress.stage() == v1::STAGE_QUEUED) started.reset();
    if (!started) entry_.set_queue_seconds(SecondsSince(queued));
    if (!started && progress.stage() != v1::STAGE_QUEUED) {
      started = Clock::now();
      server_.metrics.CountWait(entry_.queue_seconds());
    }
    if (started) ABSL_RETURN_IF_ERROR(limit.Check(progress, SecondsSince(*started)));
    const bool is_news = progress.SerializeAsString() != last.progress().SerializeAsString();
    if (!is_news && Clock::now() - last_sent < kHeartbeat) return absl::OkStatus();
    *last.mutable_progress() = progress;
    last_sent = Clock::now();
    return stream_.Write(last);
  };
  auto result = server_.pool.Run(job, {demand.client, demand.is_quick}, watch,
                                 [&](uint64_t bytes) { return ticket.RaiseAllowance(bytes); });
  if (started) server_.metrics.CountWork(demand.client, SecondsSince(*started));
  return result;
}

absl::Status ConvertCall::SendOutputs(const JobFolder& folder, Admission::Ticket& ticket,
                                      worker::v1::JobResult result) {
  const std::vector<v1::File> files(result.files().begin(), result.files().end());
  v1::ConvertResponse response;
  for (v1::FileList& part : SplitFileList(files)) {
    *response.mutable_files() = std::move(part);
    ABSL_RETURN_IF_ERROR(stream_.Write(response));
  }
  const auto send = [&](v1::Chunk chunk) {
    ticket.NoteTransfer(chunk.data().size());
    server_.metrics.CountSent(chunk.data().size());
    entry_.set_sent_bytes(entry_.sent_bytes() + static_cast<double>(chunk.data().size()));
    *response.mutable_chunk() = std::move(chunk);
    return stream_.Write(response);
  };
  ABSL_RETURN_IF_ERROR(SendFiles(files, folder.outputs(), result.copies(), send));
  return SendReport(std::move(*result.mutable_report()));
}

absl::Status ConvertCall::SendFindings(worker::v1::JobResult result) {
  const std::string inspection = result.inspection().SerializeAsString();
  v1::ConvertResponse response;
  for (const ByteRange piece : Cut({0, inspection.size()}, kChunkBytes)) {
    response.set_inspection(inspection.substr(piece.offset, piece.size));
    ABSL_RETURN_IF_ERROR(stream_.Write(response));
  }
  return SendReport(std::move(*result.mutable_report()));
}

absl::Status ConvertCall::SendReport(v1::Report report) {
  report.set_job_id(entry_.job_id());
  v1::ConvertResponse response;
  for (v1::Report& part : SplitReport(std::move(report))) {
    *response.mutable_report() = std::move(part);
    ABSL_RETURN_IF_ERROR(stream_.Write(response));
  }
  return absl::OkStatus();
}

LogEntry ConvertCall::Describe() const {
  LogEntry entry = entry_;
  const auto model = std::ranges::find(request_.files(), v1::FILE_ROLE_MODEL, &v1::File::role);
  if (model != request_.files().end()) entry.set_model(Printable(model->name()));
  for (const v1::Pass& pass : request_.passes()) entry.add_passes(pass.name());
  entry.set_seconds(SecondsSince(start_));
  return entry;
}

}  // namespace onnxmill
