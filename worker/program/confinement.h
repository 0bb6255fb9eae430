#pragma once

#include "base/error.h"
#include "onnxmill/v1/capabilities.pb.h"

namespace onnxmill {

// Holds this process to `limits`, for good. When memory runs out, it exits with kOutOfMemoryExit.
absl::Status Confine(const v1::Limits& limits);

}  // namespace onnxmill
