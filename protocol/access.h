// The rules on bearer tokens that both ends apply.

#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"

namespace onnxmill {

inline constexpr char kAuthorizationHeader[] = "authorization";
inline constexpr std::string_view kBearerPrefix = "Bearer ";

// All of a small file of keys, certificates or tokens. It may be a pipe.
absl::StatusOr<std::string> ReadSecretFile(const std::filesystem::path& path);

struct Token {
  std::string name;  // May be empty.
  std::string secret;
};

struct TokenList {
  std::vector<Token> tokens;  // At least one.
  absl::Status bad_line;      // The first that was left out.
};

// Each line is TOKEN or NAME: TOKEN. Blank lines and those that begin with # are skipped. No error
// shows any of `text`; `source` is what it calls it.
absl::StatusOr<TokenList> ParseTokenList(std::string_view text, std::string_view source);
// The secrets alone. A bad line is an error.
absl::StatusOr<std::vector<std::string>> ParseTokens(std::string_view text,
                                                     std::string_view source);

// Whether a HOST:PORT or a gRPC target is known never to leave this machine.
bool IsLoopback(std::string_view address);

}  // namespace onnxmill
