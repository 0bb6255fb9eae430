#pragma once

#include "engine/ir/model.h"
#include "worker/job_context.h"

namespace onnxmill {

// Gives the job's trials a recording, if `input` has partners, or states that its samples lack.
absl::Status RecordTrials(const Model& input, JobContext& job);

}  // namespace onnxmill
