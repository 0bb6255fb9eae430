#pragma once

#include "base/error.h"
#include "onnxmill/v1/service.pb.h"

namespace onnxmill {

// Refuses settings that are out of range, or that contradict each other, whatever the model and the
// passes are. The server calls it before the upload, and the worker before any work.
absl::Status ValidateStart(const v1::Start& start, bool has_samples);

}  // namespace onnxmill
