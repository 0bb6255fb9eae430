#pragma once

#include <span>
#include <stop_token>

#include "client/job_files.h"

namespace onnxmill::client {

// Puts the SHA-256 of each input, sample and staged output into the report of its result.
absl::Status AddChecksums(const JobFiles& files, std::span<const v1::File> outputs,
                          const std::stop_token& stop, v1::Report& report);

}  // namespace onnxmill::client
