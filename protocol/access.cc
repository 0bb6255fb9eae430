#include "protocol/access.h"

#include <arpa/inet.h>

#include <algorithm>
#include <cerrno>
#include <fstream>
#include <optional>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/size.h"
#include "base/text.h"
#include "files/file.h"

namespace onnxmill {
namespace {

// Several times the system's bundle of certificates.
constexpr size_t kMaxSecretBytes = 4 * kMiB;
// gRPC begins to drop calls at 8 KiB of metadata.
constexpr size_t kMaxTokenBytes = 4 * kKiB;
constexpr size_t kMaxTokenNameBytes = 64;
constexpr size_t kLeastUnguessableBytes = 24;

std::optional<Token> ParseToken(std::string_view line) {
  const std::vector<std::string_view> words =
      absl::StrSplit(line, absl::ByAnyChar(" \t"), absl::SkipEmpty());
  const auto is_word = [](std::string_view it, size_t most) {
    return !it.empty() && it.size() <= most && std::ranges::all_of(it, absl::ascii_isgraph);
  };
  if (words.size() > 2 || !is_word(words.back(), kMaxTokenBytes)) return std::nullopt;
  if (words.size() == 1) {
    // A name whose token is missing, as from a variable that was not set. Anyone could guess it.
    const bool is_bare_name = line.ends_with(':') && line.size() < kLeastUnguessableBytes;
    return is_bare_name ? std::nullopt : std::optional(Token{"", std::string(line)});
  }
  std::string_view name = words.front();
  if (!absl::ConsumeSuffix(&name, ":") || !is_word(name, kMaxTokenNameBytes)) return std::nullopt;
  return Token{std::string(name), std::string(words.back())};
}

}  // namespace

absl::StatusOr<std::string> ReadSecretFile(const std::filesystem::path& path) {
  std::ifstream file(path, std::ios::binary);
  std::string text;
  for (std::string block(4 * kKiB, '\0'); file && text.size() <= kMaxSecretBytes;) {
    file.read(block.data(), std::ssize(block));
    text.append(block, 0, file.gcount());
  }
  if (text.size() > kMaxSecretBytes) {
    return Error(Reason::kBadUsage, Quote(path.native()),
                 " is too large to hold keys, certificates or tokens.");
  }
  if (!file.eof()) return FileError(errno, "read", path.native());
  return text;
}

absl::StatusOr<TokenList> ParseTokenList(std::string_view text, std::string_view source) {
  TokenList list;
  int number = 0;
  for (std::string_view line : absl::StrSplit(absl::StripPrefix(text, "\xEF\xBB\xBF"), '\n')) {
    ++number;
    line = absl::StripAsciiWhitespace(line);
    if (line.empty() || line.starts_with('#')) continue;
    if (std::optional<Token> token = ParseToken(line)) {
      list.tokens.push_back(*std::move(token));
      continue;
    }
    list.bad_line.Update(Error(
        Reason::kBadUsage, "line ", number, " of ", source, " is not a token.\nA token is up to ",
        kMaxTokenBytes,
        " ASCII characters without spaces, such as `openssl rand -hex 32` prints. A name, a colon "
        "and a space may come before it."));
  }
  if (!list.tokens.empty()) return list;
  ABSL_RETURN_IF_ERROR(list.bad_line);
  return Error(Reason::kBadUsage, source, " holds no token.");
}

absl::StatusOr<std::vector<std::string>> ParseTokens(std::string_view text,
                                                     std::string_view source) {
  ABSL_ASSIGN_OR_RETURN(const TokenList list, ParseTokenList(text, source));
  ABSL_RETURN_IF_ERROR(list.bad_line);
  std::vector<std::string> secrets(list.tokens.size());
  std::ranges::transform(list.tokens, secrets.begin(), &Token::secret);
  return secrets;
}

bool IsLoopback(std::string_view address) {
  if (address.starts_with("unix:") || address.starts_with("unix-abstract:")) return true;
  absl::ConsumePrefix(&address, "dns:///");
  const std::string host(address.substr(0, address.rfind(':')));
  in_addr v4{};
  return absl::EqualsIgnoreCase(host, "localhost") || host == "[::1]" ||
         (inet_pton(AF_INET, host.c_str(), &v4) == 1 && ntohl(v4.s_addr) >> 24 == IN_LOOPBACKNET);
}

}  // namespace onnxmill
