// ONNX Runtime crashes on some models. In a forked process, that is a finding like any other.

#pragma once

#include <string>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "base/error.h"

namespace onnxmill {

// Replaces what was kept before.
using Keep = absl::FunctionRef<absl::Status(std::string_view)>;

// Runs `work` in a copy of this process, and returns what it last asked to keep, whether it then
// ended or crashed. Its error is returned as it is, and a lack of memory is an error too.
absl::StatusOr<std::string> RunIsolated(absl::FunctionRef<absl::Status(Keep)> work);

}  // namespace onnxmill
