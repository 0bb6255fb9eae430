#include "protocol/access.h"

#include <arpa/inet.h>

#include <algorithm>
#include <cerrno>
#include <fstream>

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

absl::StatusOr<std::vector<std::string>> ParseTokens(std::string_view text,
                                                     std::string_view source) {
  std::vector<std::string> tokens;
  int number = 0;
  for (std::string_view line : absl::StrSplit(absl::StripPrefix(text, "\xEF\xBB\xBF"), '\n')) {
    ++number;
    line = absl::StripAsciiWhitespace(line);
    if (line.empty() || line.starts_with('#')) continue;
    if (line.size() > kMaxTokenBytes || !std::ranges::all_of(line, absl::ascii_isgraph)) {
      return Error(Reason::kBadUsage, "line ", number, " of ", source,
                   " is not a token.\nA token is up to ", kMaxTokenBytes,
                   " ASCII characters without spaces, such as `openssl rand -hex 32` prints.");
    }
    tokens.emplace_back(line);
  }
  if (tokens.empty()) return Error(Reason::kBadUsage, source, " holds no token.");
  return tokens;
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
