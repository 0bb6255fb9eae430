#pragma once

#include <filesystem>
#include <stop_token>
#include <string>
#include <vector>

#include "base/error.h"
#include "client/cli/connection.h"

namespace onnxmill::cli {

struct InspectFlags {
  std::filesystem::path input;
  std::vector<std::string> dims;
  bool json = false;
  std::vector<std::string> only;
  ConnectionFlags connection;
};

// Succeeds for any model that can be read, valid or not.
absl::Status RunInspect(const InspectFlags& flags, const std::stop_token& stop);

}  // namespace onnxmill::cli
