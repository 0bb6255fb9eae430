#pragma once

#include <memory>
#include <optional>

#include "client/client.h"
#include "onnxmill/worker/v1/worker.pb.h"

namespace onnxmill::cli {

// The flags that say where a command's work is done.
struct ConnectionFlags {
  client::ClientOptions server;  // Local, if it has no address.
  int threads = 0;
  std::filesystem::path runtime;
  std::optional<worker::v1::Checkpoint> checkpoint;
};

// Where jobs run.
using Connection = std::unique_ptr<client::Converter>;

// It prints one every ten seconds at most.
std::function<void(const absl::Status&, std::chrono::milliseconds)> WarnOfRetries();

// Takes the settings as they are.
Connection ConnectTo(const ConnectionFlags& settings);

// Checks the address, takes the token from the environment, and has retries printed.
absl::StatusOr<Connection> Connect(const ConnectionFlags& flags);

}  // namespace onnxmill::cli
