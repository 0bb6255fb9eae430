#pragma once

#include <string>

#include "engine/runtime/settings.h"
#include "onnxmill/worker/v1/worker.pb.h"

namespace onnxmill {

// All that the runs of a job depend on, for its checkpoint. Files count by their content, since a
// pod has other paths and inodes than the one before it.
absl::StatusOr<std::string> IdentityOf(const worker::v1::Job& job, const RunBudget& budget);

}  // namespace onnxmill
