// Converts models through an onnxmill server, in constant memory.
//
//   onnxmill::client::Client client({.address = "localhost:50051"});
//   absl::StatusOr<onnxmill::v1::Report> report = client.Convert({
//       .input = "model.onnx",
//       .output = "small.onnx",
//       .passes = *onnxmill::ParseChain("compress_weights"),
//   });

#pragma once

#include <string>
#include <utility>

#include "client/converter.h"  // IWYU pragma: export

namespace onnxmill::client {

struct ClientOptions {
  // HOST:PORT, or any other target that gRPC takes.
  std::string address;
};

// Each call opens a connection of its own, so that calls spread over a service's replicas. Threads
// may share a client.
class Client final : public Converter {
 public:
  explicit Client(ClientOptions options) : options_(std::move(options)) {}

  absl::StatusOr<v1::Report> Convert(const Conversion& conversion) override;
  absl::StatusOr<v1::Capabilities> GetCapabilities(std::stop_token stop) override;

 private:
  ClientOptions options_;
};

}  // namespace onnxmill::client
