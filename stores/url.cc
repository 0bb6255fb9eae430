#include "stores/url.h"

#include <algorithm>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "aws/crt/io/Uri.h"
#include "stores/crt.h"

namespace onnxmill::stores {

StorePath SplitUrl(std::string_view url) {
  using Halves = std::pair<std::string_view, std::string_view>;
  const Halves by_scheme = absl::StrSplit(url, absl::MaxSplits("://", 1));
  const Halves by_top = absl::StrSplit(by_scheme.second, absl::MaxSplits('/', 1));
  return {by_scheme.first, by_top.first, by_top.second};
}

std::string PrefixOf(const std::string& url) { return url.substr(0, url.rfind('/') + 1); }

std::optional<WebAddress> ParseWebAddress(std::string_view url) {
  url = url.substr(0, url.find('#'));
  const Aws::Crt::Io::Uri uri(Cursor(url), aws_default_allocator());
  if (!uri || !std::ranges::all_of(url, absl::ascii_isgraph)) return std::nullopt;
  const std::string scheme = absl::AsciiStrToLower(TextOf(uri.GetScheme()));
  WebAddress address = {.is_secure = scheme == "https",
                        .host = absl::AsciiStrToLower(TextOf(uri.GetHostName())),
                        .port = uri.GetPort(),
                        .authority = absl::AsciiStrToLower(TextOf(uri.GetAuthority())),
                        .target = std::string(TextOf(uri.GetPathAndQuery()))};
  if ((!address.is_secure && scheme != "http") || address.host.empty() ||
      absl::StrContains(address.authority, '@')) {
    return std::nullopt;
  }
  if (address.port == 0) address.port = address.is_secure ? 443 : 80;
  if (!address.target.starts_with('/')) address.target.insert(0, "/");
  return address;
}

std::string ResolveAddress(const WebAddress& base, std::string_view reference) {
  if (reference.starts_with("//")) {
    return absl::StrCat(base.is_secure ? "https:" : "http:", reference);
  }
  if (reference.starts_with('/')) return absl::StrCat(base.origin(), reference);
  if (absl::StrContains(reference.substr(0, reference.find('?')), "://")) {
    return std::string(reference);
  }
  const std::string path = base.target.substr(0, base.target.find('?'));
  return absl::StrCat(base.origin(), path.substr(0, path.rfind('/') + 1), reference);
}

std::string EncodePath(std::string_view path) {
  const aws_byte_cursor cursor = Cursor(path);
  return Appended(
      [&](aws_byte_buf* it) { return aws_byte_buf_append_encoding_uri_path(it, &cursor); });
}

std::string EncodeValue(std::string_view value) {
  const aws_byte_cursor cursor = Cursor(value);
  return Appended(
      [&](aws_byte_buf* it) { return aws_byte_buf_append_encoding_uri_param(it, &cursor); });
}

}  // namespace onnxmill::stores
