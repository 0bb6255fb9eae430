// Finds the models and the other files in the folder of an export.

#pragma once

#include <filesystem>
#include <vector>

#include "base/error.h"

namespace onnxmill {

// By its ending, in any letter case.
bool IsModelName(const std::filesystem::path& path);

bool IsSameFolder(const std::filesystem::path& a, const std::filesystem::path& b);

// In order.
absl::StatusOr<std::vector<std::filesystem::path>> ListFolder(const std::filesystem::path& folder);

// Those in the folder of `prefix` whose names begin with its last part.
absl::Status RemoveFilesBeginningWith(const std::filesystem::path& prefix);

// The paths of all files from `folder`, in order, without hidden ones and without those in the
// folder `skipped`. It refuses a folder that has no model.
absl::StatusOr<std::vector<std::filesystem::path>> FindFolderFiles(
    const std::filesystem::path& folder, const std::filesystem::path& skipped = {});

}  // namespace onnxmill
