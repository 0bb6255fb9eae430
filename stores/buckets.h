// The operations of S3's protocol.

#pragma once

#include <atomic>
#include <optional>
#include <span>
#include <string>

#include "stores/account.h"
#include "stores/origin.h"
#include "stores/xml.h"

namespace onnxmill::stores {

// What a key has to hold for a write to go ahead: the object of that ETag, or for "" none. A write
// whose condition fails has the reason INPUT_CHANGED. Some stores ignore it. Google's is sent none,
// since it heeds only headers of its own, and refuses those beside AWS's signature.
using Condition = std::optional<std::string>;

// Text that no other call gives.
std::string NewMark();

// A multipart upload that has begun.
struct UploadId {
  std::string url;
  std::string id;
  std::string mark;  // By which the object that it makes is known.
};

class Buckets final : public Origin {
 public:
  Buckets(std::string_view scheme, Http& http) : http_(http), account_(scheme, http) {}

  bool copies_parts() const { return !account_.is_google(); }

  // Meanwhile no request is cancelled.
  void set_is_committing(bool is_committing) { is_committing_ = is_committing; }

  Http& http() override { return http_; }
  absl::StatusOr<FileStamp> Look(const std::string& url) override;
  absl::StatusOr<std::vector<FileStamp>> List(const std::string& prefix) override {
    return List(prefix, /*is_deep=*/true);
  }
  absl::StatusOr<std::vector<FileStamp>> List(const std::string& prefix, bool is_deep);
  absl::StatusOr<Request> RequestFor(const FileStamp& file) override;
  std::string VersionIn(const Response& response) const override;
  absl::Status Refusal(const Response& response, const std::string& url) override;

  // Those of the following that return text return an ETag, without its quotes.

  absl::StatusOr<UploadId> BeginUpload(const std::string& url);
  absl::StatusOr<std::string> SendPart(const UploadId& upload, size_t number,
                                       std::string_view bytes);
  absl::StatusOr<std::string> CopyPart(const UploadId& upload, size_t number,
                                       const FileStamp& source, ByteRange range);

  // These are not cancelled.
  absl::StatusOr<std::string> Complete(const UploadId& upload, std::span<const std::string> parts,
                                       const Condition& condition);
  absl::Status Abort(const UploadId& upload);
  // An object that no other is equal to.
  absl::StatusOr<std::string> PutMark(const std::string& url, const Condition& condition);
  absl::Status Delete(const std::string& url);
  // Empty if there is no such object.
  absl::StatusOr<std::string> ETagOf(const std::string& url);

 private:
  struct Call {
    std::string method;
    std::string url;
    std::string query;
    std::vector<std::pair<std::string, std::string>> headers;
    std::string_view body;
    bool is_final = false;
  };

  // Any answer that another try would not change.
  absl::StatusOr<Response> Ask(const Call& call);
  // Only a success, with that root if one is named.
  absl::StatusOr<XmlAnswer> AskFor(const Call& call, std::string_view root);
  absl::StatusOr<Response> Head(const std::string& url, bool is_final);
  absl::StatusOr<std::string> Write(Call call, const std::string& mark, const Condition& condition);

  Http& http_;
  Account account_;
  std::atomic<bool> is_committing_ = false;
};

}  // namespace onnxmill::stores
