#include "server/tokens.h"

#include <array>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "base/text.h"
#include "openssl/crypto.h"
#include "openssl/sha.h"

namespace onnxmill {
namespace {

// Digests have one length, so comparing them does not give away a token's.
std::array<unsigned char, SHA256_DIGEST_LENGTH> Digest(std::string_view token) {
  std::array<unsigned char, SHA256_DIGEST_LENGTH> digest{};
  SHA256(reinterpret_cast<const unsigned char*>(token.data()), token.size(), digest.data());
  return digest;
}

}  // namespace

absl::StatusOr<TokenList> ReadTokens(const std::filesystem::path& file) {
  ABSL_ASSIGN_OR_RETURN(const std::string text, ReadSecretFile(file));
  return ParseTokenList(text, Quote(file.native()));
}

absl::StatusOr<std::string> Authenticate(std::string_view authorization,
                                         std::span<const Token> tokens) {
  if (!absl::StartsWithIgnoreCase(authorization, kBearerPrefix)) {
    return Error(Reason::kUnauthenticated,
                 "the server asks for a bearer token.\nGive `token_file`, or set ONNXMILL_TOKEN "
                 "for the CLI.");
  }
  const auto given = Digest(absl::StripAsciiWhitespace(authorization.substr(kBearerPrefix.size())));
  const Token* match = nullptr;
  for (const Token& token : tokens) {
    if (CRYPTO_memcmp(given.data(), Digest(token.secret).data(), given.size()) == 0) match = &token;
  }
  if (match != nullptr) return match->name;
  return Error(Reason::kUnauthenticated,
               "the server does not accept this token.\nIt may have been replaced: ask for the "
               "current one.");
}

}  // namespace onnxmill
