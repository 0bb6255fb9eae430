#pragma once

#include <stop_token>

#include "base/error.h"
#include "stores/router.h"

namespace onnxmill::cli {

// Runs one job for the Python package, over the socket `descriptor`: see call.proto. It reads no
// ONNXMILL_* variable. A failed job is no error here, because the report tells of it.
absl::Status RunCall(int descriptor, std::stop_source stop, stores::Router& router);

}  // namespace onnxmill::cli
