#pragma once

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
  absl::Status CheckAccess(const grpc::ServerContext& context) const;

  ServerState& server_;
};

}  // namespace onnxmill
