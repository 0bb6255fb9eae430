#pragma once

#include <filesystem>
#include <span>
#include <string>
#include <string_view>

#include "base/error.h"
#include "protocol/access.h"

namespace onnxmill {

// The file is small and calls are long, so it is read for each one: a change holds at once.
absl::StatusOr<TokenList> ReadTokens(const std::filesystem::path& file);

// Checks the value of a call's authorization header, and returns the name of its token, which may
// be empty. The time taken says nothing about the tokens.
absl::StatusOr<std::string> Authenticate(std::string_view authorization,
                                         std::span<const Token> tokens);

}  // namespace onnxmill
