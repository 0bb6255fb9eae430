#include "stores/upload.h"

#include <algorithm>
#include <atomic>
#include <thread>
#include <utility>

#include "base/parallel.h"
#include "stores/object.h"

namespace onnxmill::stores {
namespace {

// S3 takes 10,000 parts, of 5 MiB or more.
constexpr uint64_t kMostParts = 9'999;
constexpr uint64_t kLeastPartBytes = 8 * kMiB;
constexpr uint64_t kCopiedPartBytes = 256 * kMiB;
constexpr uint64_t kBytesOnTheirWay = 48 * kMiB;
// A tensor's header, its padding, or a few small tensors.
constexpr uint64_t kMostBridgedBytes = 256 * kKiB;

}  // namespace

Upload::Upload(Buckets& buckets, std::string url, UploadId id, uint64_t size)
    : buckets_(buckets),
      url_(std::move(url)),
      id_(std::move(id)),
      size_(size),
      part_bytes_(std::max(kLeastPartBytes, (size / kMostParts) + 1)),
      parts_at_once_(std::max<uint64_t>(kBytesOnTheirWay / part_bytes_, 1)) {}

absl::StatusOr<std::unique_ptr<Upload>> Upload::Begin(Buckets& buckets, const std::string& url,
                                                      uint64_t size, bool as_a_draft) {
  const std::string place =
      as_a_draft ? absl::StrCat(PrefixOf(url), ".onnxmill-draft-", NewMark()) : url;
  ABSL_ASSIGN_OR_RETURN(UploadId id, buckets.BeginUpload(place));
  return std::unique_ptr<Upload>(new Upload(buckets, url, std::move(id), size));
}

Upload::~Upload() {
  sending_.clear();  // A part that arrives after the abort would stay, and be billed.
  if (!etag_) buckets_.Abort(id_).IgnoreError();
  if (etag_ && is_a_draft() && !keeps_draft_) buckets_.Delete(id_.url).IgnoreError();
}

bool Upload::IsAtHome(const ByteSource& source) const {
  const auto* object = dynamic_cast<const Object*>(&source);
  // S3 copies no range of a small object.
  return object != nullptr && &object->origin() == &buckets_ && buckets_.copies_parts() &&
         object->stamp().size >= kLeastPartBytes;
}

absl::Status Upload::Append(std::string_view bytes) {
  if (run_.source != nullptr && IsAtHome(*run_.source) &&
      after_run_.size() + bytes.size() <= kMostBridgedBytes) {
    after_run_ += bytes;
    return absl::OkStatus();
  }
  ABSL_RETURN_IF_ERROR(EndRun());
  return Gather(bytes);
}

// A few bytes of our own between two ranges would take a whole part through this process. So a run
// goes on over them, if the source has the same bytes there.
absl::StatusOr<bool> Upload::Continues(const ByteSource& source, ByteRange range) const {
  if (&source != run_.source.get() || range.offset != run_.range.end() + after_run_.size()) {
    return false;
  }
  std::string between(after_run_.size(), '\0');
  ABSL_RETURN_IF_ERROR(source.Read(run_.range.end(), between));
  return between == after_run_;
}

absl::Status Upload::AppendFrom(std::shared_ptr<const ByteSource> source, ByteRange range) {
  ABSL_ASSIGN_OR_RETURN(const bool continues, Continues(*source, range));
  if (continues) {
    run_.range.size += std::exchange(after_run_, {}).size() + range.size;
    return absl::OkStatus();
  }
  ABSL_RETURN_IF_ERROR(EndRun());
  run_ = {std::move(source), range};
  return absl::OkStatus();
}

absl::Status Upload::EndRun() {
  auto [source, rest] = std::exchange(run_, {});
  if (source == nullptr) return absl::OkStatus();
  const auto take = [&](uint64_t size) {
    const ByteRange front = {rest.offset, std::min(size, rest.size)};
    rest = {front.end(), rest.size - front.size};
    return front;
  };
  if (!gathered_.empty()) {
    ABSL_RETURN_IF_ERROR(GatherFrom(*source, take(part_bytes_ - gathered_.size())));
  }
  const bool is_at_home = IsAtHome(*source);
  const uint64_t step = is_at_home ? std::max(kCopiedPartBytes, part_bytes_) : part_bytes_;
  while (rest.size >= part_bytes_) {
    later_.push_back(
        {etags_.size(), {source, take(is_at_home && rest.size < 2 * step ? rest.size : step)}});
    etags_.emplace_back();
  }
  ABSL_RETURN_IF_ERROR(GatherFrom(*source, rest));
  return Gather(std::exchange(after_run_, {}));
}

absl::Status Upload::GatherFrom(const ByteSource& source, ByteRange range) {
  std::string bytes(range.size, '\0');
  ABSL_RETURN_IF_ERROR(source.Read(range.offset, bytes));
  return Gather(bytes);
}

absl::Status Upload::Gather(std::string_view bytes) {
  while (!bytes.empty()) {
    if (gathered_.empty()) gathered_.reserve(std::min(part_bytes_, size_));
    const std::string_view front = bytes.substr(0, part_bytes_ - gathered_.size());
    gathered_ += front;
    bytes.remove_prefix(front.size());
    if (gathered_.size() == part_bytes_) ABSL_RETURN_IF_ERROR(SendGathered());
  }
  return absl::OkStatus();
}

absl::Status Upload::SendGathered() {
  ABSL_RETURN_IF_ERROR(AwaitAllBut(parts_at_once_ - 1));
  const size_t index = etags_.size();
  etags_.emplace_back();
  const auto send = [this, index](const std::string& bytes) {
    return buckets_.SendPart(id_, index + 1, bytes);
  };
  sending_.emplace_back(index, std::async(std::launch::async, send, std::exchange(gathered_, {})));
  return absl::OkStatus();
}

absl::Status Upload::AwaitAllBut(size_t count) {
  while (sending_.size() > count) {
    auto [index, sent] = std::move(sending_.front());
    sending_.pop_front();
    ABSL_ASSIGN_OR_RETURN(etags_[index], sent.get());
  }
  return absl::OkStatus();
}

absl::Status Upload::Close() {
  ABSL_RETURN_IF_ERROR(EndRun());
  if (!gathered_.empty() || etags_.empty()) ABSL_RETURN_IF_ERROR(SendGathered());
  return AwaitAllBut(0);
}

Upload::Sent Upload::Send(const LaterPart& part) const {
  const auto& [source, range] = part.run;
  if (IsAtHome(*source)) {
    const auto& object = static_cast<const Object&>(*source);
    Sent copied = buckets_.CopyPart(id_, part.index + 1, object.stamp(), range);
    return HasReason(copied.status(), Reason::kInputChanged) ? object.HasChanged() : copied;
  }
  std::string bytes(range.size, '\0');
  ABSL_RETURN_IF_ERROR(source->Read(range.offset, bytes));
  return buckets_.SendPart(id_, part.index + 1, bytes);
}

absl::Status Upload::Finish(Watch watch) {
  const std::thread::id caller = std::this_thread::get_id();
  std::atomic<uint64_t> done = 0;
  const std::vector<LaterPart> parts = std::exchange(later_, {});
  return ParallelFor(static_cast<int>(parts_at_once_), parts.size(), [&](size_t i) -> absl::Status {
    ABSL_ASSIGN_OR_RETURN(etags_[parts[i].index], Send(parts[i]));
    done += parts[i].run.range.size;
    return std::this_thread::get_id() == caller ? watch(done) : absl::OkStatus();
  });
}

absl::Status Upload::CompleteDraft() {
  if (etag_ || !is_a_draft()) return absl::OkStatus();
  ABSL_ASSIGN_OR_RETURN(etag_, buckets_.Complete(id_, etags_, std::nullopt));
  return absl::OkStatus();
}

absl::StatusOr<WrittenFile> Upload::Complete(const Condition& condition,
                                             absl::FunctionRef<absl::Status()> check) {
  if (!is_a_draft()) {
    ABSL_RETURN_IF_ERROR(check());
    ABSL_ASSIGN_OR_RETURN(etag_, buckets_.Complete(id_, etags_, condition));
    return WrittenFile{url_, {.size = size_, .url = url_, .version = etag_.value_or("")}};
  }
  ABSL_RETURN_IF_ERROR(CompleteDraft());
  std::atomic<int64_t> no_room = 0;
  const FileStamp draft = {.size = size_, .url = id_.url, .version = etag_.value_or("")};
  ABSL_ASSIGN_OR_RETURN(const std::unique_ptr<Upload> copy, Begin(buckets_, url_, size_));
  ABSL_RETURN_IF_ERROR(
      copy->AppendFrom(std::make_shared<Object>(draft, buckets_, no_room), {0, size_}));
  ABSL_RETURN_IF_ERROR(copy->Close());
  ABSL_RETURN_IF_ERROR(copy->Finish([](uint64_t) { return absl::OkStatus(); }));
  return copy->Complete(condition, check);
}

}  // namespace onnxmill::stores
