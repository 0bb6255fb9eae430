#pragma once

#include <map>
#include <set>
#include <string>

#include "stores/origin.h"

namespace onnxmill::stores {

// Files at https:// addresses. A query often is a signature, so it is no part of a file's URL.
class Web final : public Origin {
 public:
  explicit Web(Http& http) : http_(http) {}

  // The URL of `address`. Requests for it, and for the files beside it, carry its query.
  std::string Admit(std::string_view address);

  Http& http() override { return http_; }
  absl::StatusOr<FileStamp> Look(const std::string& url) override;
  absl::StatusOr<std::vector<FileStamp>> List(const std::string& prefix) override;
  absl::StatusOr<Request> RequestFor(const FileStamp& file) override;
  std::string VersionIn(const Response& response) const override;
  absl::Status Refusal(const Response& response, const std::string& url) override;

 private:
  std::string AddressOf(const std::string& url) const;

  Http& http_;
  std::map<std::string, std::string> addresses_;  // By their URLs.
  std::set<std::string> ambiguous_;               // The URLs of several addresses.
};

}  // namespace onnxmill::stores
