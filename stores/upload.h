#pragma once

#include <deque>
#include <future>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "files/store.h"
#include "stores/buckets.h"

namespace onnxmill::stores {

// A multipart upload, which is aborted unless it was completed.
class Upload final : public PendingFile {
 public:
  // On S3, a key's deletion spoils the uploads to it that have begun. So what is to follow a
  // deletion goes to a draft, under a hidden name, and is copied from there.
  static absl::StatusOr<std::unique_ptr<Upload>> Begin(Buckets& buckets, const std::string& url,
                                                       uint64_t size, bool as_a_draft = false);
  ~Upload() override;

  Buckets& buckets() const { return buckets_; }
  const std::string& url() const override { return url_; }
  bool is_a_draft() const { return url_ != id_.url; }
  absl::Status Append(std::string_view bytes) override;
  absl::Status AppendFrom(std::shared_ptr<const ByteSource> source, ByteRange range) override;
  absl::Status Close() override;
  absl::Status Finish(Watch watch) override;

  // Makes a draft appear under its hidden name, where it stays as long as this object.
  absl::Status CompleteDraft();
  // Leaves the draft where it is, and returns its URL.
  const std::string& KeepDraft() {
    keeps_draft_ = true;
    return id_.url;
  }
  // Makes the object appear. `check` has the last word before that.
  absl::StatusOr<WrittenFile> Complete(const Condition& condition,
                                       absl::FunctionRef<absl::Status()> check = absl::OkStatus);

 private:
  struct Run {
    std::shared_ptr<const ByteSource> source;  // Null if there is no run.
    ByteRange range;
  };
  struct LaterPart {
    size_t index;
    Run run;
  };
  using Sent = absl::StatusOr<std::string>;

  Upload(Buckets& buckets, std::string url, UploadId id, uint64_t size);

  // Whether the store can copy from it.
  bool IsAtHome(const ByteSource& source) const;
  absl::StatusOr<bool> Continues(const ByteSource& source, ByteRange range) const;
  absl::Status EndRun();
  absl::Status Gather(std::string_view bytes);
  absl::Status GatherFrom(const ByteSource& source, ByteRange range);
  absl::Status SendGathered();
  absl::Status AwaitAllBut(size_t count);
  Sent Send(const LaterPart& part) const;

  Buckets& buckets_;
  const std::string url_;
  const UploadId id_;
  const uint64_t size_;
  const uint64_t part_bytes_;  // No part but the last has fewer.
  const size_t parts_at_once_;
  std::vector<std::string> etags_;  // Of each part.
  // What is in no part yet, in this order.
  std::string gathered_;
  Run run_;
  std::string after_run_;

  std::deque<std::pair<size_t, std::future<Sent>>> sending_;
  std::vector<LaterPart> later_;
  bool keeps_draft_ = false;
  std::optional<std::string> etag_;  // Once the upload is complete.
};

}  // namespace onnxmill::stores
