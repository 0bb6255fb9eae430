// The user's side of --checkpoint-dir. Jobs with different outputs may share a folder.

#pragma once

#include <filesystem>

#include "base/error.h"
#include "onnxmill/worker/v1/worker.pb.h"

namespace onnxmill::cli {

// Makes the folder if it is missing, and checks that it takes files. Whatever any job saves for
// that output begins with the result's prefix.
absl::StatusOr<worker::v1::Checkpoint> OpenCheckpoint(const std::filesystem::path& folder,
                                                      const std::filesystem::path& output);

}  // namespace onnxmill::cli
