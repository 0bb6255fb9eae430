#pragma once

#include "client/converter.h"

namespace onnxmill::client {

// Runs `job` on each model of the folder that is its input, with those that the model generates
// with. A conversion carries the other files along, and its output appears whole or not at all.
absl::StatusOr<JobResult> RunFolderJob(const Job& job, Converter& converter);

}  // namespace onnxmill::client
