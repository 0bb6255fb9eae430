#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>
#include <string_view>

#include "base/duration.h"
#include "client/client.h"
#include "onnxmill/v1/service.grpc.pb.h"

namespace onnxmill::client {

inline constexpr std::string_view kJobIdPayload = "onnxmill/job-id";

// One call to a server, on a new connection.
class Rpc {
 public:
  // `options` must outlive the call.
  static absl::StatusOr<std::unique_ptr<Rpc>> Open(const ClientOptions& options,
                                                   const std::stop_token& stop,
                                                   std::optional<Clock::time_point> deadline);

  Rpc(const ClientOptions& options, const std::shared_ptr<grpc::Channel>& channel,
      std::stop_token stop);

  const ClientOptions& options() const { return options_; }
  v1::ConversionService::Stub& stub() { return *stub_; }
  grpc::ClientContext& context() { return context_; }

  void NoteJobId(std::string_view id);

  // How the finished call ended, in our own terms.
  absl::Status Outcome(const grpc::Status& status);
  // Known after Outcome. 0 where the server gave none.
  std::chrono::milliseconds retry_hint() const { return retry_hint_; }
  uint64_t scratch_bytes() const { return scratch_bytes_; }
  absl::Status WithJobId(absl::Status status) const;

 private:
  std::string Trailer(const char* name) const;
  // For an error that is gRPC's or a proxy's, not the service's.
  absl::Status TransportError(const grpc::Status& status) const;

  const ClientOptions& options_;
  std::unique_ptr<v1::ConversionService::Stub> stub_;
  grpc::ClientContext context_;
  std::stop_token stop_;
  std::stop_callback<std::function<void()>> on_stop_;
  std::string job_id_;
  std::chrono::milliseconds retry_hint_{0};
  uint64_t scratch_bytes_ = 0;
};

}  // namespace onnxmill::client
