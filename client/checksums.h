#pragma once

#include <span>
#include <stop_token>
#include <string>

#include "client/job_files.h"

namespace onnxmill::client {

// Puts the SHA-256 of each input, sample and output into the report of its result. Without
// `output_sums`, it reads the staged outputs.
absl::Status AddChecksums(const JobFiles& files, std::span<const v1::File> outputs,
                          std::span<const std::string> output_sums, const std::stop_token& stop,
                          v1::Report& report);

}  // namespace onnxmill::client
