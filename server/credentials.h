#pragma once

#include <memory>
#include <thread>

#include "base/error.h"
#include "grpcpp/security/server_credentials.h"
#include "server/settings.h"

namespace onnxmill {

// Plaintext, or TLS from files that are read again every second. Files that do not fit together, as
// in the middle of a rotation, leave the last good ones in use: gRPC's own watcher would not.
class Credentials {
 public:
  static absl::StatusOr<Credentials> Open(const TlsFiles& files);

  const std::shared_ptr<grpc::ServerCredentials>& get() const { return credentials_; }

 private:
  std::shared_ptr<grpc::ServerCredentials> credentials_;
  std::jthread reloader_;
};

}  // namespace onnxmill
