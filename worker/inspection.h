#pragma once

#include "base/error.h"
#include "onnxmill/worker/v1/worker.pb.h"

namespace onnxmill {

// Describes the job's model, without reading its big tensors.
absl::StatusOr<worker::v1::JobResult> InspectModel(const worker::v1::Job& job);

}  // namespace onnxmill
