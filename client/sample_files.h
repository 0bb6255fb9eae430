#pragma once

#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/error.h"
#include "files/model_files.h"

namespace onnxmill::client {

// The files of each set, named SET/FILE. A path is one of these, or it is refused:
//
//   an .npz or an .npy file
//   a folder of NAME.npy or input_N.pb files
//   a folder of such folders, or of .npz files
absl::StatusOr<std::vector<ModelFile>> FindSampleFiles(
    std::span<const std::filesystem::path> paths);

// About an .npz file that is left out, because it is in a folder of the second kind.
std::optional<std::string> WarningAboutSamples(std::span<const std::filesystem::path> paths);

// Whether it is a photo, a text or a sound, or a folder that has those and no arrays.
bool HoldsRawSamples(const std::filesystem::path& path);
// The files of such a path.
std::vector<std::filesystem::path> FindRawFiles(const std::filesystem::path& path);

// Whether it has the form of either kind of sample, so that it is no model and no export.
bool IsSamplePath(const std::filesystem::path& path);

}  // namespace onnxmill::client
