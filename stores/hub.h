#pragma once

#include <map>
#include <mutex>
#include <string>

#include "google/protobuf/struct.pb.h"
#include "stores/origin.h"

namespace onnxmill::stores {

// hf://OWNER/REPO[@REVISION]/PATH, or the same after hf://datasets/. A revision stays at the commit
// that it was at first.
class Hub final : public Origin {
 public:
  explicit Hub(Http& http);

  Http& http() override { return http_; }
  absl::StatusOr<FileStamp> Look(const std::string& url) override;
  absl::StatusOr<std::vector<FileStamp>> List(const std::string& prefix) override;
  absl::StatusOr<Request> RequestFor(const FileStamp& file) override;
  std::string VersionIn(const Response& /*response*/) const override { return ""; }
  absl::Status Refusal(const Response& response, const std::string& url) override;

 private:
  struct Snapshot {
    std::string root;                        // The URL of its top folder, with the slash.
    std::string address;                     // The same, at the endpoint.
    std::map<std::string, FileStamp> files;  // By their URLs.
  };

  absl::StatusOr<const Snapshot*> SnapshotOf(const std::string& url);
  // It sets `address` to that of the next page, or to nothing.
  absl::StatusOr<google::protobuf::Value> Ask(std::string& address, const std::string& url);
  Request RequestTo(std::string address) const;

  Http& http_;
  std::string endpoint_;
  std::string token_;
  std::mutex mutex_;
  std::map<std::string, Snapshot> snapshots_;  // By their roots.
};

}  // namespace onnxmill::stores
