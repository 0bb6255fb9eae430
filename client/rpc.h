#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <optional>
#include <stop_token>

#include "client/client.h"
#include "onnxmill/v1/service.grpc.pb.h"

namespace onnxmill::client {

// One call to a server, on a new connection.
class Rpc {
 public:
  // `options` must outlive this object.
  Rpc(const ClientOptions& options, std::stop_token stop,
      std::optional<std::chrono::milliseconds> timeout);

  v1::ConversionService::Stub& stub() { return *stub_; }
  grpc::ClientContext& context() { return context_; }

  // How the finished call ended, in our own terms.
  absl::Status Outcome(const grpc::Status& status) const;

 private:
  const ClientOptions& options_;
  std::unique_ptr<v1::ConversionService::Stub> stub_;
  grpc::ClientContext context_;
  std::stop_token stop_;
  std::stop_callback<std::function<void()>> on_stop_;
};

}  // namespace onnxmill::client
