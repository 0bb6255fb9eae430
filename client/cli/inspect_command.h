#pragma once

#include <filesystem>
#include <stop_token>

#include "base/error.h"

namespace onnxmill::cli {

struct InspectFlags {
  std::filesystem::path input;
  bool json = false;
};

// Succeeds for any model that can be read, valid or not.
absl::Status RunInspect(const InspectFlags& flags, const std::stop_token& stop);

}  // namespace onnxmill::cli
