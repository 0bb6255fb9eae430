#include "client/rpc.h"

#include <string_view>
#include <utility>

#include "base/text.h"
#include "grpcpp/create_channel.h"
#include "proto/transport.h"

namespace onnxmill::client {
namespace {

std::shared_ptr<grpc::Channel> Connect(const ClientOptions& options) {
  grpc::ChannelArguments arguments;
  for (const auto& [name, value] : kFlowControl) arguments.SetInt(name, value);
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  // gRPC's own retries cannot replay an upload.
  arguments.SetInt(GRPC_ARG_ENABLE_RETRIES, 0);
  // Despite its name, this is how long to wait for a connection. The default is 20 s.
  arguments.SetInt(GRPC_ARG_MIN_RECONNECT_BACKOFF_MS, 5000);
  return grpc::CreateCustomChannel(options.address, grpc::InsecureChannelCredentials(), arguments);
}

}  // namespace

Rpc::Rpc(const ClientOptions& options, std::stop_token stop,
         std::optional<std::chrono::milliseconds> timeout)
    : options_(options),
      stub_(v1::ConversionService::NewStub(Connect(options))),
      stop_(std::move(stop)),
      on_stop_(stop_, [this] { context_.TryCancel(); }) {
  if (timeout) context_.set_deadline(std::chrono::system_clock::now() + *timeout);
}

absl::Status Rpc::Outcome(const grpc::Status& status) const {
  if (status.ok()) return absl::OkStatus();
  if (stop_.stop_requested()) return Cancelled();
  const auto code = static_cast<absl::StatusCode>(status.error_code());
  if (code == absl::StatusCode::kDeadlineExceeded) return TimedOut();

  const auto& trailers = context_.GetServerTrailingMetadata();
  if (const auto reason = trailers.find(kReasonTrailer); reason != trailers.end()) {
    return ErrorFromPeer(code, {reason->second.data(), reason->second.size()},
                         status.error_message());
  }
  // Without a reason, the error is gRPC's or a proxy's, not the service's.
  if (code == absl::StatusCode::kUnavailable || code == absl::StatusCode::kCancelled ||
      code == absl::StatusCode::kUnimplemented) {
    return Error(Reason::kUnreachable, "no onnxmill server answers at ", Quote(options_.address),
                 ": ", status.error_message(),
                 "\nCheck the address, and that onnxmill-server is running there.");
  }
  return ErrorFromPeer(code, "", status.error_message());
}

}  // namespace onnxmill::client
