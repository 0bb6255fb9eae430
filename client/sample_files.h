#pragma once

#include <filesystem>
#include <span>
#include <vector>

#include "base/error.h"
#include "files/model_files.h"

namespace onnxmill::client {

// The *.npy and input_N.pb files in each folder, named SET/FILE. Refuses a folder that has none.
absl::StatusOr<std::vector<ModelFile>> FindSampleFiles(
    std::span<const std::filesystem::path> folders);

}  // namespace onnxmill::client
