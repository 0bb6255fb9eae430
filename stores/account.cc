#include "stores/account.h"

#include <algorithm>
#include <future>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "aws/auth/credentials.h"
#include "aws/common/string.h"
#include "aws/crt/auth/Sigv4Signing.h"
#include "aws/http/proxy.h"
#include "aws/sdkutils/aws_profile.h"
#include "stores/crt.h"

namespace onnxmill::stores {
namespace {

namespace auth = Aws::Crt::Auth;

using AwsString = std::unique_ptr<aws_string, void (*)(aws_string*)>;

// From the profile that is in use, in ~/.aws/config or what stands for it.
std::string ProfileSetting(const char* key) {
  const AwsString path(aws_get_config_file_path(Allocator(), nullptr), aws_string_destroy);
  const AwsString name(aws_get_profile_name(Allocator(), nullptr), aws_string_destroy);
  const AwsString wanted(aws_string_new_from_c_str(Allocator(), key), aws_string_destroy);
  const std::unique_ptr<aws_profile_collection, void (*)(aws_profile_collection*)> all(
      path ? aws_profile_collection_new_from_file(Allocator(), path.get(), AWS_PST_CONFIG)
           : nullptr,
      aws_profile_collection_destroy);
  const aws_profile* profile =
      all ? aws_profile_collection_get_profile(all.get(), name.get()) : nullptr;
  const aws_profile_property* it =
      profile != nullptr ? aws_profile_get_property(profile, wanted.get()) : nullptr;
  return it != nullptr ? aws_string_c_str(aws_profile_property_get_value(it)) : "";
}

bool IsOneLabel(std::string_view name) {
  return !name.empty() && std::ranges::all_of(name, [](char it) {
    return absl::ascii_islower(it) || absl::ascii_isdigit(it) || it == '-';
  });
}

}  // namespace

Account::Account(std::string_view scheme, Http& http) : http_(http), is_google_(scheme == "gs") {
  if (is_google_) {
    endpoint_ = Environment({"STORAGE_EMULATOR_HOST"});
    if (endpoint_.empty()) endpoint_ = "https://storage.googleapis.com";
    region_ = "auto";
  } else {
    endpoint_ = Environment({"AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL"});
    if (endpoint_.empty()) endpoint_ = ProfileSetting("endpoint_url");
    region_ = Environment({"AWS_REGION", "AWS_DEFAULT_REGION"});
    if (region_.empty()) region_ = ProfileSetting("region");
  }
  if (endpoint_.ends_with('/')) endpoint_.pop_back();
  if (!endpoint_.empty() && !absl::StrContains(endpoint_, "://")) endpoint_.insert(0, "https://");
}

std::string Account::RegionOf(std::string_view bucket) {
  if (!region_.empty()) return region_;
  const std::scoped_lock lock(mutex_);
  const auto found = regions_.find(bucket);
  return found != regions_.end() ? found->second : "us-east-1";
}

bool Account::LearnRegion(std::string_view bucket, const std::string& region) {
  const std::scoped_lock lock(mutex_);
  return region_.empty() && IsOneLabel(region) && regions_.emplace(bucket, region).second;
}

Request Account::RequestFor(std::string method, std::string_view bucket, std::string_view key,
                            std::string_view query) {
  const std::string region = RegionOf(bucket);
  const std::string host =
      absl::StrCat("s3.", region, ".amazonaws.com", region.starts_with("cn-") ? ".cn" : "");
  std::string address;
  if (endpoint_.empty() && IsOneLabel(bucket)) {
    address = absl::StrCat("https://", bucket, ".", host, "/");
  } else {
    address = absl::StrCat(endpoint_.empty() ? "https://" + host : endpoint_, "/",
                           EncodeValue(bucket), key.empty() ? "" : "/");
  }
  return {.method = std::move(method),
          .address = absl::StrCat(address, EncodePath(key), query.empty() ? "" : "?", query),
          .sign = [this, region](const Message& it) { return Sign(it, region); }};
}

// Google gets keys of its own, so that no token of AWS's goes there. Null if there are none.
absl::StatusOr<std::shared_ptr<auth::Credentials>> Account::Credentials() {
  if (is_google_) {
    const std::string key = Environment({"GS_ACCESS_KEY_ID"});
    const std::string secret = Environment({"GS_SECRET_ACCESS_KEY"});
    is_anonymous_ = key.empty() || secret.empty();
    if (is_anonymous_) return nullptr;
    return std::make_shared<auth::Credentials>(Cursor(key), Cursor(secret), Cursor(""), UINT64_MAX,
                                               Allocator());
  }
  const std::scoped_lock lock(mutex_);
  if (is_anonymous_) return nullptr;
  if (provider_ == nullptr) {
    ABSL_ASSIGN_OR_RETURN(const Aws::Crt::Io::TlsContext* tls, http_.Tls());
    const proxy_env_var_settings proxies = {.env_var_type = AWS_HPEV_ENABLE};
    const aws_credentials_provider_chain_default_options options = {
        .bootstrap = Bootstrap().GetUnderlyingHandle(),
        .tls_ctx = tls->GetUnderlyingHandle(),
        .proxy_ev_settings = &proxies};
    provider_ = std::make_shared<auth::CredentialsProvider>(
        aws_credentials_provider_new_chain_default(Allocator(), &options), Allocator());
  }
  const auto found = std::make_shared<std::promise<std::shared_ptr<auth::Credentials>>>();
  const bool is_asked =
      provider_->GetCredentials([found](std::shared_ptr<auth::Credentials> it, int /*error*/) {
        found->set_value(std::move(it));
      });
  std::shared_ptr<auth::Credentials> credentials = is_asked ? found->get_future().get() : nullptr;
  if (credentials != nullptr && *credentials) {
    has_had_credentials_ = true;
    return credentials;
  }
  if (has_had_credentials_) {
    return Error(Reason::kStoreUnavailable,
                 "AWS's credentials have expired, and could not be renewed.");
  }
  is_anonymous_ = true;
  return nullptr;
}

absl::Status Account::Sign(const Message& message, const std::string& region) {
  ABSL_ASSIGN_OR_RETURN(const std::shared_ptr<auth::Credentials> credentials, Credentials());
  if (credentials == nullptr) return absl::OkStatus();
  auth::AwsSigningConfig config(Allocator());
  config.SetRegion(Aws::Crt::String(region));
  config.SetService("s3");
  config.SetCredentials(credentials);
  config.SetUseDoubleUriEncode(false);
  config.SetShouldNormalizeUriPath(false);
  // TLS guards the body, and the newer checksums break stores that only look like S3.
  config.SetSignedBodyValue(auth::SignedBodyValue::UnsignedPayloadStr());
  config.SetSignedBodyHeader(auth::SignedBodyHeaderType::XAmzContentSha256);
  const auto done = std::make_shared<std::promise<int>>();
  const bool has_begun = auth::Sigv4HttpRequestSigner(Allocator())
                             .SignRequest(message, config, [done](const Message&, int error) {
                               done->set_value(error);
                             });
  const int error = has_begun ? done->get_future().get() : aws_last_error();
  if (error == 0) return absl::OkStatus();
  return Error(Reason::kBadUsage, "a request cannot be signed: ", aws_error_str(error),
               "\nCheck the credentials and the region.");
}

}  // namespace onnxmill::stores
