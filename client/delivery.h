#pragma once

#include <span>

#include "client/job_files.h"
#include "client/local_copies.h"
#include "client/store_output.h"

namespace onnxmill::client {

// The end of a conversion that has succeeded: its copies, its checksums and its commit. The rest of
// `outputs` is in `store`, or if that is null in the staging folder.
absl::Status Deliver(const Job& job, const JobFiles& files, std::span<const v1::File> outputs,
                     const LocalCopies& copies, StoreOutput* store, Watch watch,
                     v1::Report& report);

}  // namespace onnxmill::client
