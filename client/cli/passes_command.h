#pragma once

#include <stop_token>
#include <string>

#include "base/error.h"
#include "client/cli/connection.h"

namespace onnxmill::cli {

struct PassesFlags {
  std::string name;  // Empty for all.
  bool json = false;
  bool markdown = false;
  ConnectionFlags connection;
};

absl::Status RunPasses(const PassesFlags& flags, std::stop_token stop);

}  // namespace onnxmill::cli
