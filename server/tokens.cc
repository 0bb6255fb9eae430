#include "server/tokens.h"

#include <array>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "base/text.h"
#include "openssl/crypto.h"
#include "openssl/sha.h"
#include "protocol/access.h"

namespace onnxmill {
namespace {

// Digests have one length, so comparing them does not give away a token's.
std::array<unsigned char, SHA256_DIGEST_LENGTH> Digest(std::string_view token) {
  std::array<unsigned char, SHA256_DIGEST_LENGTH> digest{};
  SHA256(reinterpret_cast<const unsigned char*>(token.data()), token.size(), digest.data());
  return digest;
}

}  // namespace

absl::StatusOr<std::vector<std::string>> ReadTokens(const std::filesystem::path& file) {
  ABSL_ASSIGN_OR_RETURN(const std::string text, ReadSecretFile(file));
  return ParseTokens(text, Quote(file.native()));
}

absl::Status Authenticate(std::string_view authorization, const std::vector<std::string>& tokens) {
  if (!absl::StartsWithIgnoreCase(authorization, kBearerPrefix)) {
    return Error(Reason::kUnauthenticated,
                 "the server asks for a bearer token.\nGive `token_file`, or set ONNXMILL_TOKEN "
                 "for the CLI.");
  }
  const auto given = Digest(absl::StripAsciiWhitespace(authorization.substr(kBearerPrefix.size())));
  bool matches = false;
  for (const std::string& token : tokens) {
    matches |= CRYPTO_memcmp(given.data(), Digest(token).data(), given.size()) == 0;
  }
  if (matches) return absl::OkStatus();
  return Error(Reason::kUnauthenticated,
               "the server does not accept this token.\nIt may have been replaced: ask for the "
               "current one.");
}

}  // namespace onnxmill
