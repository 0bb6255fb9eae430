#include "stores/origin.h"

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "base/text.h"
#include "stores/url.h"

namespace onnxmill::stores {

absl::Status HasTooManyFiles(std::string_view prefix) {
  return Error(Reason::kLimitExceeded, Quote(prefix), " has more than ", kMostListedFiles,
               " files.\nName a folder in it.");
}

absl::Status MakesNoSense(std::string_view url) {
  return Error(Reason::kStoreRefused, "the answer for ", Quote(url),
               " is not what such a store sends.\nCheck the endpoint, and any proxy on the way.");
}

std::optional<ContentRange> ContentRangeOf(const Response& response) {
  ContentRange range = {0, 0};
  if (response.status == 200) {
    return absl::SimpleAtoi(response.header("content-length"), &range.total) ? std::optional(range)
                                                                             : std::nullopt;
  }
  // As in "bytes 0-9/100".
  const std::vector<std::string> parts =
      absl::StrSplit(response.header("content-range"), absl::ByAnyChar(" -/"));
  const bool is_whole = parts.size() == 4 && absl::SimpleAtoi(parts[1], &range.offset) &&
                        absl::SimpleAtoi(parts[3], &range.total);
  return is_whole ? std::optional(range) : std::nullopt;
}

std::string NextPageOf(const Response& response) {
  const std::string links = response.header("link");
  const size_t end = links.rfind('>', links.find("rel=\"next\""));
  const size_t begin = links.rfind('<', end);
  if (links.find("rel=\"next\"") == std::string::npos || begin == std::string::npos) return "";
  return ResolveAddress(*ParseWebAddress(response.address),
                        links.substr(begin + 1, end - begin - 1));
}

}  // namespace onnxmill::stores
