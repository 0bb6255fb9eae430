#pragma once

#include "base/error.h"
#include "engine/tensor/spill.h"
#include "onnxmill/worker/v1/worker.pb.h"

namespace onnxmill {

// Describes the job's model, without reading its big tensors.
absl::StatusOr<worker::v1::JobResult> InspectModel(const worker::v1::Job& job,
                                                   const ReserveSpace& reserve = AlwaysGrant);

}  // namespace onnxmill
