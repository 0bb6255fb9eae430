#include "server/client_stream.h"

#include <chrono>
#include <string>

#include "base/size.h"
#include "grpc/grpc.h"

namespace onnxmill {

ClientStream::ClientStream(ServerState& server, grpc::ServerContext& context, Raw& stream)
    : server_(server),
      context_(context),
      stream_(stream),
      patience_(server.limits().stall_timeout_seconds() > 0
                    ? FromSeconds(server.limits().stall_timeout_seconds())
                    : std::chrono::years(10),
                server.limits().min_transfer_bytes_per_second()) {}

absl::StatusOr<bool> ClientStream::Read(v1::ConvertRequest& request) {
  bool arrived = false;
  ABSL_RETURN_IF_ERROR(Wait([&] {
    arrived = stream_.Read(&request);
    return arrived ? request.chunk().data().size() : 0;
  }));
  ABSL_RETURN_IF_ERROR(CheckOpen());
  return arrived;
}

absl::Status ClientStream::Write(const v1::ConvertResponse& response) {
  bool sent = false;
  ABSL_RETURN_IF_ERROR(Wait([&] {
    sent = stream_.Write(response);
    return response.chunk().data().size();
  }));
  return sent ? absl::OkStatus() : Ended();
}

absl::Status ClientStream::Wait(absl::FunctionRef<uint64_t()> operation) {
  const Clock::time_point start = Clock::now();
  uint64_t bytes = 0;
  const bool in_time = server_.watchdog.Guard(
      patience_.left(), [&] { bytes = operation(); }, [&] { Cancel(Stalled()); });
  patience_.Record(Clock::now() - start, bytes);
  return in_time && patience_.left() > Clock::duration::zero() ? absl::OkStatus() : Stalled();
}

// TryCancel takes no message.
void ClientStream::Cancel(const absl::Status& why) const {
  grpc_call_cancel_with_status(context_.c_call(), GRPC_STATUS_CANCELLED,
                               std::string(why.message()).c_str(), nullptr);
}

absl::Status ClientStream::Stalled() const {
  return Error(Reason::kStalled, "the client was silent for ",
               FormatSeconds(server_.limits().stall_timeout_seconds()),
               ", or fell that far behind a rate of ",
               FormatSize(server_.limits().min_transfer_bytes_per_second()),
               " a second.\nUse a faster connection, or have the server's --stall-timeout or "
               "--min-transfer-rate changed.");
}

absl::Status ClientStream::CheckOpen() const {
  return server_.is_stopping || context_.IsCancelled() ? Ended() : absl::OkStatus();
}

absl::Status ClientStream::Ended() const {
  if (server_.is_stopping) return Draining();
  // The client's clock for the deadline started a little before ours.
  if (std::chrono::system_clock::now() + kWatchInterval >= context_.deadline()) {
    return Error(Reason::kTimeout, "the job ran out of time.\nAllow it a longer timeout.");
  }
  return Error(Reason::kCancelled, "the call was cancelled.");
}

}  // namespace onnxmill
