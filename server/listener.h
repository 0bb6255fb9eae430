// The server's gRPC ports.

#pragma once

#include <memory>
#include <string>

#include "base/error.h"
#include "grpcpp/security/server_credentials.h"
#include "grpcpp/server.h"

namespace onnxmill {

// What clients can make a listener hold.
struct Bounds {
  int connections;
  int threads;
  double idle_seconds;  // Of a connection that has no call. 0 means no limit.
};

struct Listener {
  std::unique_ptr<grpc::Server> server;
  std::string address;  // With the port that it got.
};

// The service, health and reflection.
absl::StatusOr<Listener> ListenForJobs(const std::string& address,
                                       std::shared_ptr<grpc::ServerCredentials> credentials,
                                       const Bounds& bounds, grpc::Service& service);

// Health alone and in plaintext, which is all that the kubelet speaks. The service "liveness" is
// always SERVING. This port has threads of its own, so no load on the other delays a probe.
absl::StatusOr<Listener> ListenForProbes(const std::string& address);

// `address` with `port` in place of its own.
std::string WithPort(const std::string& address, int port);

}  // namespace onnxmill
