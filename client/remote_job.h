#pragma once

#include "client/converter.h"
#include "client/exchange.h"  // IWYU pragma: export
#include "client/job_files.h"

namespace onnxmill::client {

// The client's half of one Convert call. It uploads and waits, and for a conversion it then
// downloads and commits.
absl::StatusOr<JobResult> RunRemoteJob(const Job& job, const JobFiles& files, Transfer& transfer,
                                       Rpc& rpc);

}  // namespace onnxmill::client
