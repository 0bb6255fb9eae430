#include "stores/bucket_errors.h"

#include <algorithm>
#include <array>

#include "absl/strings/match.h"
#include "base/text.h"
#include "stores/xml.h"

namespace onnxmill::stores {
namespace {

struct KnownRefusal {
  std::string_view code;
  std::string_view cause;
};

constexpr auto kKnownRefusals = std::to_array<KnownRefusal>({
    {"InvalidAccessKeyId",
     "it does not know the access key.\nCheck the credentials and the endpoint."},
    {"SignatureDoesNotMatch",
     "the secret key is not that of the access key.\nCheck the credentials."},
    {"ExpiredToken", "the credentials have expired.\nRenew them."},
    {"InvalidToken", "the session token is not valid.\nRenew the credentials."},
    {"RequestTimeTooSkewed", "this machine's clock is wrong.\nSet it."},
    {"InvalidObjectState", "the object is archived.\nRestore it first."},
    {"NoSuchUpload", "its upload was aborted meanwhile.\nCheck the bucket's lifecycle rules."},
});

std::string ErrorField(const Response& response, const char* name) {
  if (!absl::StrContains(response.body, "<Error>")) return "";
  std::optional<XmlAnswer> answer = ParseXml(response.body);
  return answer && answer->root == "Error" ? answer->fields[name] : "";
}

}  // namespace

std::string ErrorCodeIn(const Response& response) { return ErrorField(response, "Code"); }

std::string RegionIn(const Response& response) {
  const std::string named = response.header("x-amz-bucket-region");
  return named.empty() ? ErrorField(response, "Region") : named;
}

absl::Status WasWrittenMeanwhile(const std::string& url) {
  return Error(Reason::kInputChanged, Quote(url),
               " was written by another job meanwhile.\nTry again once nothing else writes to it.");
}

// The store's own message is not shown, since it may repeat what the request was signed with.
absl::Status ExplainRefusal(const Response& response, const std::string& url, Account& account) {
  const std::string code = ErrorCodeIn(response);
  const std::string_view bucket = SplitUrl(url).top;
  const auto refuse = [&](const auto&... cause) {
    return Error(Reason::kStoreRefused, "the store refuses ", Quote(url), ": ", cause...);
  };
  if (const auto* known = std::ranges::find(kKnownRefusals, code, &KnownRefusal::code);
      known != kKnownRefusals.end()) {
    return refuse(known->cause);
  }
  if (code == "NoSuchBucket") {
    return Error(Reason::kBadPath, "the bucket of ", Quote(url),
                 " does not exist.\nCheck its name and the endpoint.");
  }
  if (response.status == 404) return Error(Reason::kBadPath, Quote(url), " does not exist.");
  if (response.status == 412 || code == "ConditionalRequestConflict") {
    return WasWrittenMeanwhile(url);
  }
  const std::string region = RegionIn(response);
  if (response.status != 403 && !region.empty() && region != account.RegionOf(bucket)) {
    return refuse("the bucket is in the region ", Quote(region), ", and not in ",
                  Quote(account.RegionOf(bucket)), ".\nSet AWS_REGION to that.");
  }
  if (response.status != 401 && response.status != 403) {
    return refuse("its status is ", response.status, code.empty() ? "" : ", " + Quote(code), ".");
  }
  if (!account.is_anonymous()) {
    return refuse(
        "access is denied.\nCheck what the credentials may do. Without leave to list the bucket, a "
        "missing key is refused in this way too.");
  }
  return refuse("no credentials were found.\n",
                account.is_google()
                    ? "Set GS_ACCESS_KEY_ID and GS_SECRET_ACCESS_KEY to an HMAC key."
                    : "Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE, or give "
                      "the pod a role.");
}

}  // namespace onnxmill::stores
