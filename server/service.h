#pragma once

#include <mutex>
#include <string>

#include "onnxmill/v1/service.grpc.pb.h"
#include "server/state.h"

namespace onnxmill {

// The synchronous API, with a thread for each call: calls are few and long, and block on the disk.
class ConversionService final : public v1::ConversionService::Service {
 public:
  explicit ConversionService(ServerState& server) : server_(server) {}

  grpc::Status Convert(
      grpc::ServerContext* context,
      grpc::ServerReaderWriter<v1::ConvertResponse, v1::ConvertRequest>* stream) override;

  grpc::Status GetCapabilities(grpc::ServerContext* context,
                               const v1::GetCapabilitiesRequest* request,
                               v1::GetCapabilitiesResponse* response) override;

 private:
  // Returns the name of the caller's token.
  absl::StatusOr<std::string> CheckAccess(const grpc::ServerContext& context);

  ServerState& server_;
  std::mutex mutex_;
  absl::Status bad_token_line_;  // As it was last logged.
};

}  // namespace onnxmill
