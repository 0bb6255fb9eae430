#include "server/service.h"

#include <string>

#include "base/text.h"
#include "proto/transport.h"
#include "spdlog/spdlog.h"

namespace onnxmill {
namespace {

constexpr char kRetryAfterMs[] = "5000";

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

grpc::Status ToGrpc(const absl::Status& status, grpc::ServerContext& context) {
  if (status.ok()) return grpc::Status::OK;
  context.AddTrailingMetadata(kReasonTrailer, ReasonName(status));
  if (absl::IsUnavailable(status)) context.AddTrailingMetadata(kRetryTrailer, kRetryAfterMs);
  return {static_cast<grpc::StatusCode>(status.code()), std::string(status.message())};
}

}  // namespace

grpc::Status ConversionService::Convert(
    grpc::ServerContext* context,
    grpc::ServerReaderWriter<v1::ConvertResponse, v1::ConvertRequest>* stream) {
  ConvertCall call(server_, *context, *stream);
  const absl::Status status = AsSeenByClient(call.Run());
  if (status.ok()) {
    spdlog::info("{} outcome=OK", call.Describe());
  } else {
    spdlog::log(absl::IsInternal(status) ? spdlog::level::err : spdlog::level::warn,
                "{} outcome={} error={}", call.Describe(), ReasonName(status),
                Quote(status.message().substr(0, status.message().find('\n'))));
  }
  return ToGrpc(status, *context);
}

grpc::Status ConversionService::GetCapabilities(grpc::ServerContext* /*context*/,
                                                const v1::GetCapabilitiesRequest* /*request*/,
                                                v1::GetCapabilitiesResponse* response) {
  *response->mutable_capabilities() = server_.capabilities;
  return grpc::Status::OK;
}

}  // namespace onnxmill
