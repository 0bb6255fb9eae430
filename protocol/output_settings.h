#pragma once

#include "base/error.h"
#include "onnxmill/v1/job.pb.h"

namespace onnxmill {

// Checks the settings, and returns them with the names and the layout filled in.
absl::StatusOr<v1::OutputSettings> ValidateOutputSettings(v1::OutputSettings settings);

}  // namespace onnxmill
