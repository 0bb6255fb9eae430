// Where the buckets of s3:// or gs:// are, and as whom they are asked, by AWS's usual settings.

#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <string>

#include "aws/crt/auth/Credentials.h"
#include "stores/http.h"

namespace onnxmill::stores {

class Account {
 public:
  Account(std::string_view scheme, Http& http);

  bool is_google() const { return is_google_; }
  // For a key, or for the bucket if that is empty.
  Request RequestFor(std::string method, std::string_view bucket, std::string_view key,
                     std::string_view query);

  std::string RegionOf(std::string_view bucket);
  // Takes the region that a store has named, unless the user has set one. Says whether it is new.
  bool LearnRegion(std::string_view bucket, const std::string& region);
  // Whether requests have gone out unsigned, for want of credentials.
  bool is_anonymous() const { return is_anonymous_; }

 private:
  absl::StatusOr<std::shared_ptr<Aws::Crt::Auth::Credentials>> Credentials();
  absl::Status Sign(const Message& message, const std::string& region);

  Http& http_;
  const bool is_google_;
  std::string endpoint_;  // Empty for AWS's own.
  std::string region_;    // As the user has set it.
  std::mutex mutex_;
  std::map<std::string, std::string, std::less<>> regions_;  // By bucket.
  std::shared_ptr<Aws::Crt::Auth::ICredentialsProvider> provider_;
  bool has_had_credentials_ = false;
  std::atomic<bool> is_anonymous_ = false;
};

}  // namespace onnxmill::stores
