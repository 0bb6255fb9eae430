#include "stores/web.h"

#include "absl/strings/match.h"
#include "base/text.h"
#include "client/sha256.h"

namespace onnxmill::stores {

std::string Web::Admit(std::string_view address) {
  const std::string_view path = address.substr(0, address.find_first_of("?#"));
  const StorePath parts = SplitUrl(path);
  // A password is refused later, and is not shown meanwhile.
  const std::string_view host = parts.top.substr(parts.top.rfind('@') + 1);
  std::string url =
      absl::StrCat(parts.scheme, "://", host, parts.rest.empty() ? "" : "/", parts.rest);
  if (addresses_.try_emplace(url, address).first->second != address) ambiguous_.insert(url);
  return url;
}

// What a model names is text, and not part of an address.
std::string Web::AddressOf(const std::string& url) const {
  if (const auto found = addresses_.find(url); found != addresses_.end()) return found->second;
  std::string nearest = url;
  for (size_t longest = 0; const auto& [given, address] : addresses_) {
    const std::string folder = PrefixOf(given);
    if (!url.starts_with(folder) || folder.size() <= longest) continue;
    longest = folder.size();
    const size_t query = std::min(address.find('?'), address.size());
    nearest = absl::StrCat(folder, EncodePath(url.substr(longest)), address.substr(query));
  }
  return nearest;
}

// A signed address is good for GET alone.
absl::StatusOr<FileStamp> Web::Look(const std::string& url) {
  if (ambiguous_.contains(url)) {
    return Error(Reason::kBadUsage, Quote(url),
                 " is given with two different queries.\nDownload one of the two files first.");
  }
  const Request request = {
      .address = AddressOf(url), .headers = {{"Range", "bytes=0-0"}}, .most_bytes = 1};
  ABSL_ASSIGN_OR_RETURN(const Response response, http_.Send(request, url));
  if (response.status == 416) return FileStamp{.url = url, .version = "empty"};
  if (!response.is_success()) return Refusal(response, url);
  const std::optional<ContentRange> range = ContentRangeOf(response);
  if (range && (response.status == 206 || range->total <= 1)) {
    ABSL_ASSIGN_OR_RETURN(std::string sum, client::Sha256Of(request.address));
    return FileStamp{.size = range->total,
                     .url = url,
                     .version = VersionIn(response),
                     .address_sum = std::move(sum)};
  }
  if (absl::StartsWithIgnoreCase(response.header("content-type"), "text/html")) {
    return Error(Reason::kStoreRefused, Quote(url),
                 " is a web page.\nGive the address of the file itself.");
  }
  return Error(
      Reason::kStoreRefused, "the server of ", Quote(url),
      " does not send ranges of a file.\nDownload it first, or pipe a model of one file in: "
      "curl -fL URL | onnxmill convert - -o out.onnx");
}

absl::StatusOr<std::vector<FileStamp>> Web::List(const std::string& prefix) {
  return Error(
      Reason::kBadPath, Quote(prefix),
      " is a web address, whose files cannot be listed.\nName one file, or use hf:// or s3://.");
}

absl::StatusOr<Request> Web::RequestFor(const FileStamp& file) {
  return Request{.address = AddressOf(file.url)};
}

std::string Web::VersionIn(const Response& response) const {
  return response.header(response.headers.contains("etag") ? "etag" : "last-modified");
}

absl::Status Web::Refusal(const Response& response, const std::string& url) {
  if (response.status == 404 || response.status == 410) {
    return Error(Reason::kBadPath, Quote(url), " does not exist.");
  }
  const bool is_access = response.status == 401 || response.status == 403;
  return Error(Reason::kStoreRefused, Quote(url), " is refused, with the status ", response.status,
               ".",
               is_access ? "\nA signed address may have expired, and is good for one file. For the "
                           "hub, use hf://."
                         : "");
}

}  // namespace onnxmill::stores
