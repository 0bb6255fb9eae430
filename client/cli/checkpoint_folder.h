// The user's side of --checkpoint-dir. Jobs with different outputs may share a folder.

#pragma once

#include <filesystem>

#include "base/error.h"
#include "onnxmill/worker/v1/worker.pb.h"

namespace onnxmill::cli {

// Makes the folder if it is missing, and checks that it takes files.
absl::StatusOr<worker::v1::Checkpoint> OpenCheckpoint(const std::filesystem::path& folder,
                                                      const std::filesystem::path& output);
// Removes what any job has saved for that output.
absl::Status RemoveCheckpoint(const worker::v1::Checkpoint& checkpoint);

}  // namespace onnxmill::cli
