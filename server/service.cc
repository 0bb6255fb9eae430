#include "server/service.h"

#include <string>
#include <utility>

#include "protocol/access.h"
#include "protocol/transport.h"
#include "server/convert_call.h"
#include "server/tokens.h"

namespace onnxmill {
namespace {

// A place comes free whenever a job ends, and another replica may have one now. A full disk lasts.
const char* RetryAfterMs(const absl::Status& status) {
  if (HasReason(status, Reason::kNoFreeWorker)) return "0";
  return HasReason(status, Reason::kServerDiskFull) ? "1000" : "250";
}

// File errors are worded for the owner of the disk, which here is not the caller.
absl::Status AsSeenByClient(const absl::Status& status) {
  const std::string_view cause = status.message().substr(0, status.message().find('\n'));
  if (HasReason(status, Reason::kDiskFull)) {
    return Error(Reason::kServerDiskFull, "the server's disk is full: ", cause,
                 "\nTry again later, or on another replica.");
  }
  if (HasReason(status, Reason::kBadPath)) {
    return Error(Reason::kIoError, "the server's scratch space failed: ", cause);
  }
  return status;
}

Severity SeverityOf(const absl::Status& status) {
  if (status.ok() || HasReason(status, Reason::kNoFreeWorker)) return Severity::kInfo;
  return absl::IsInternal(status) ? Severity::kError : Severity::kWarning;
}

grpc::Status ToGrpc(const absl::Status& status, grpc::ServerContext& context) {
  if (status.ok()) return grpc::Status::OK;
  context.AddTrailingMetadata(kReasonTrailer, ReasonName(status));
  if (absl::IsUnavailable(status)) context.AddTrailingMetadata(kRetryTrailer, RetryAfterMs(status));
  return {static_cast<grpc::StatusCode>(status.code()), std::string(status.message())};
}

}  // namespace

grpc::Status ConversionService::Convert(
    grpc::ServerContext* context,
    grpc::ServerReaderWriter<v1::ConvertResponse, v1::ConvertRequest>* stream) {
  ConvertCall call(server_, *context, *stream);
  const absl::StatusOr<std::string> client = CheckAccess(*context);
  const absl::Status status = client.ok() ? AsSeenByClient(call.Run(*client)) : client.status();

  LogEntry entry = call.Describe();
  entry.set_outcome(ReasonName(status));
  server_.metrics.CountJob(entry.client(), entry.outcome(), entry.seconds());
  context->AddTrailingMetadata(kJobIdTrailer, entry.job_id());
  Log(SeverityOf(status), "job", status.message(), std::move(entry));
  return ToGrpc(status, *context);
}

grpc::Status ConversionService::GetCapabilities(grpc::ServerContext* context,
                                                const v1::GetCapabilitiesRequest* /*request*/,
                                                v1::GetCapabilitiesResponse* response) {
  const absl::Status status = CheckAccess(*context).status();
  if (status.ok()) *response->mutable_capabilities() = server_.capabilities;
  return ToGrpc(status, *context);
}

absl::StatusOr<std::string> ConversionService::CheckAccess(const grpc::ServerContext& context) {
  if (server_.settings.token_file.empty()) return "";
  const absl::StatusOr<TokenList> list = ReadTokens(server_.settings.token_file);
  if (!list.ok()) {
    // Nobody gets in. The file may be in the middle of a rewrite, so a retry may do.
    Log(Severity::kError, "tokens", list.status().message());
    return Error(Reason::kUnreachable, "the server cannot read its tokens.\nIts log says why.");
  }
  if (const std::scoped_lock lock(mutex_);
      std::exchange(bad_token_line_, list->bad_line) != list->bad_line && !list->bad_line.ok()) {
    Log(Severity::kError, "tokens",
        absl::StrCat(list->bad_line.message(), " The other lines stay in use."));
  }
  const auto header = context.client_metadata().find(kAuthorizationHeader);
  if (header == context.client_metadata().end()) return Authenticate("", list->tokens);
  return Authenticate({header->second.data(), header->second.size()}, list->tokens);
}

}  // namespace onnxmill
