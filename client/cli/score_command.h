// Runs the user's command that scores a model.

#pragma once

#include <absl/status/statusor.h>

#include <filesystem>
#include <stop_token>
#include <string_view>

namespace onnxmill::cli {

// A shell runs `command`, with the model's path as one word in the place of {}, or else at the end.
// The score is the number that its output ends with. That output goes through files in `folder`.
absl::StatusOr<double> RunScoreCommand(std::string_view command, const std::filesystem::path& model,
                                       const std::filesystem::path& folder,
                                       const std::stop_token& stop);

}  // namespace onnxmill::cli
