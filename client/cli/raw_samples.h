// Photos, text and sound become arrays in the Python package, whose command starts this program.

#pragma once

#include <filesystem>
#include <optional>
#include <stop_token>
#include <vector>

#include "base/error.h"
#include "client/cli/verify_command.h"
#include "files/temp_folder.h"

namespace onnxmill::cli {

struct PreparedSamples {
  std::vector<std::filesystem::path> paths;
  std::optional<TempFolder> folder;  // Holds the arrays that were made.
};

// The folder whose settings say how. Empty for a lone model without a `preprocessor`.
std::filesystem::path PreparationFolder(const std::filesystem::path& model,
                                        const std::filesystem::path& preprocessor);
// Those of them that it has.
absl::StatusOr<std::vector<std::filesystem::path>> FindPreparationSettings(
    const std::filesystem::path& folder);

// These copy from a store into `folder`, since Python reads only a disk.
absl::Status FetchRawSamples(const std::filesystem::path& url, const std::filesystem::path& folder);
absl::Status FetchPreparationSettings(const std::filesystem::path& url,
                                      const std::filesystem::path& folder);

// `model` is a model or a folder. Samples that are arrays stay as they are.
absl::StatusOr<PreparedSamples> PrepareSamples(const TrialFlags& flags,
                                               const std::filesystem::path& model,
                                               const std::stop_token& stop);

}  // namespace onnxmill::cli
