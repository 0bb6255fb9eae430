#pragma once

#include <memory>

#include "client/client.h"

namespace onnxmill::cli {

// The flags that say where a command's work is done.
struct ConnectionFlags {
  client::ClientOptions server;  // Local, if it has no address.
  int threads = 0;
};

absl::StatusOr<std::unique_ptr<client::Converter>> Connect(const ConnectionFlags& flags);

}  // namespace onnxmill::cli
