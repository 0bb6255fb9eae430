#pragma once

#include <atomic>
#include <mutex>
#include <string>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "stores/origin.h"

namespace onnxmill::stores {

// One version of a file in a store.
class Object final : public ByteSource {
 public:
  // What short reads fetch is kept for as long as `room` lasts, since a graph is read several
  // times.
  Object(FileStamp stamp, Origin& origin, std::atomic<int64_t>& room)
      : stamp_(std::move(stamp)), origin_(origin), room_(room) {}

  const FileStamp& stamp() const { return stamp_; }
  const Origin& origin() const { return origin_; }

  const std::string& name() const override { return stamp_.url; }
  absl::StatusOr<FileStamp> Stamp() const override { return stamp_; }
  absl::Status Read(uint64_t offset, std::span<char> buffer) const override;
  // It fetches a few ranges ahead.
  absl::Status Stream(ByteRange range, uint64_t piece_bytes,
                      absl::FunctionRef<absl::Status(absl::Cord)> take) const override;

  absl::Status HasChanged() const;

 private:
  // After a lost connection, it goes on from the last byte that came.
  absl::StatusOr<std::string> Fetch(ByteRange range) const;
  absl::StatusOr<Response> TryRange(Request request, ByteRange range) const;
  absl::Status CheckIsOurs(const Response& response, uint64_t offset) const;
  // `range` begins with a block, and ends with one or with the file.
  absl::StatusOr<std::string> Blocks(ByteRange range) const;

  const FileStamp stamp_;
  Origin& origin_;
  std::atomic<int64_t>& room_;
  mutable std::mutex mutex_;
  mutable absl::flat_hash_map<uint64_t, std::string> blocks_;  // By their offsets.
  mutable std::string redirected_;  // Where the last request was sent on to.
};

}  // namespace onnxmill::stores
