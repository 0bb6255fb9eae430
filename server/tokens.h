#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"

namespace onnxmill {

// The file is small and calls are long, so it is read for each one: a change holds at once.
absl::StatusOr<std::vector<std::string>> ReadTokens(const std::filesystem::path& file);

// Checks the value of a call's authorization header. The time taken says nothing about the tokens.
absl::Status Authenticate(std::string_view authorization, const std::vector<std::string>& tokens);

}  // namespace onnxmill
