// The other models in an output's folder.

#pragma once

#include <filesystem>
#include <span>

#include "base/error.h"
#include "files/staged_output.h"

namespace onnxmill {

absl::Status WouldHarmNeighbour(std::string_view data_file, std::string_view model);

// Refuses to replace a data file that a model in `folder` reads, unless that model is among
// `outputs` too. A model that was renamed still names its old data file. The folder is read only if
// one of the data files exists.
absl::Status CheckSparesNeighbours(const std::filesystem::path& folder,
                                   std::span<const OutputName> outputs);

}  // namespace onnxmill
