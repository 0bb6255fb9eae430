#pragma once

#include <stop_token>

#include "base/error.h"

namespace onnxmill::cli {

// Runs one job for the Python package, over the socket `descriptor`: see call.proto. It reads no
// ONNXMILL_* variable. A failed job is no error here, because the report tells of it.
absl::Status RunCall(int descriptor, std::stop_source stop);

}  // namespace onnxmill::cli
