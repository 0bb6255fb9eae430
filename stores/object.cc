#include "stores/object.h"

#include <algorithm>
#include <deque>
#include <future>

#include "base/text.h"
#include "stores/tries.h"

namespace onnxmill::stores {
namespace {

constexpr uint64_t kKeptBlockBytes = 4 * kKiB;
constexpr uint64_t kMostKeptRead = 256 * kKiB;
constexpr uint64_t kFetchedRangeBytes = 8 * kMiB;
constexpr size_t kRangesAhead = 6;

}  // namespace

absl::Status Object::HasChanged() const {
  return Error(Reason::kInputChanged, Quote(name()),
               " changed while it was being read.\nTry again once nothing writes to it.");
}

absl::Status Object::CheckIsOurs(const Response& response, uint64_t offset) const {
  const std::optional<ContentRange> given = ContentRangeOf(response);
  const std::string version = origin_.VersionIn(response);
  if ((given && given->total != stamp_.size) || (!version.empty() && version != stamp_.version)) {
    return HasChanged();
  }
  if (given && given->offset == offset) return absl::OkStatus();
  return Error(Reason::kStoreRefused, "the server of ", Quote(name()),
               " does not send ranges of a file.\nDownload the model first.");
}

// The hub counts each request that it redirects, so later ones go straight on for as long as that
// address is good.
absl::StatusOr<Response> Object::TryRange(Request request, ByteRange range) const {
  request.headers.emplace_back("Range", absl::StrCat("bytes=", range.offset, "-", range.end() - 1));
  request.most_bytes = range.size;
  std::unique_lock lock(mutex_);
  const Request direct = {
      .address = redirected_, .headers = request.headers, .most_bytes = range.size};
  lock.unlock();
  if (!direct.address.empty()) {
    ABSL_ASSIGN_OR_RETURN(Response response, origin_.http().Try(direct));
    if (response.is_success() || MayPass(response)) return response;
  }
  ABSL_ASSIGN_OR_RETURN(Response response, origin_.http().Try(request));
  const bool is_elsewhere =
      SplitUrl(response.address).top != ParseWebAddress(request.address)->authority;
  lock.lock();
  redirected_ = response.is_success() && is_elsewhere ? response.address : "";
  return response;
}

absl::StatusOr<std::string> Object::Fetch(ByteRange range) const {
  ABSL_ASSIGN_OR_RETURN(const Request request, origin_.RequestFor(stamp_));
  std::string bytes;
  for (Tries tries(origin_.http().settings(), request, name()); bytes.size() < range.size;) {
    const ByteRange rest = {range.offset + bytes.size(), range.size - bytes.size()};
    ABSL_ASSIGN_OR_RETURN(Response response, TryRange(request, rest));
    if (response.is_success() && !response.body.empty()) {
      ABSL_RETURN_IF_ERROR(CheckIsOurs(response, rest.offset));
      bytes.empty() ? bytes = std::move(response.body) : bytes += response.body;
      tries.NoteProgress();
    } else if (MayPass(response)) {
      ABSL_RETURN_IF_ERROR(tries.WaitAfter(response));
    } else if (response.status == 404 || response.status == 412 || response.status == 416) {
      return HasChanged();
    } else {
      return response.is_success() ? MakesNoSense(name()) : origin_.Refusal(response, name());
    }
  }
  return bytes;
}

absl::StatusOr<std::string> Object::Blocks(ByteRange range) const {
  std::string bytes;
  std::unique_lock lock(mutex_);
  for (auto it = blocks_.find(range.offset); it != blocks_.end() && bytes.size() < range.size;
       it = blocks_.find(range.offset + bytes.size())) {
    bytes += it->second;
  }
  lock.unlock();
  const ByteRange rest = {range.offset + bytes.size(), range.size - bytes.size()};
  if (rest.size == 0) return bytes;
  ABSL_ASSIGN_OR_RETURN(const std::string fetched, Fetch(rest));
  lock.lock();
  for (const ByteRange block : Cut(rest, kKeptBlockBytes)) {
    if (room_.fetch_sub(kKeptBlockBytes) <= 0) break;
    blocks_.emplace(block.offset, fetched.substr(block.offset - rest.offset, block.size));
  }
  return bytes + fetched;
}

absl::Status Object::Read(uint64_t offset, std::span<char> buffer) const {
  if (offset > stamp_.size || buffer.size() > stamp_.size - offset) return HasChanged();
  if (buffer.empty()) return absl::OkStatus();
  const bool is_kept = buffer.size() <= kMostKeptRead;
  const uint64_t step = is_kept ? kKeptBlockBytes : 1;
  const uint64_t begin = offset / step * step;
  const uint64_t end = std::min((offset + buffer.size() + step - 1) / step * step, stamp_.size);
  ABSL_ASSIGN_OR_RETURN(const std::string bytes,
                        is_kept ? Blocks({begin, end - begin}) : Fetch({begin, end - begin}));
  bytes.copy(buffer.data(), buffer.size(), offset - begin);
  return absl::OkStatus();
}

absl::Status Object::Stream(ByteRange range, uint64_t piece_bytes,
                            absl::FunctionRef<absl::Status(absl::Cord)> take) const {
  if (range.size <= kMostKeptRead) return ByteSource::Stream(range, piece_bytes, take);
  std::deque<std::future<absl::StatusOr<std::string>>> ahead;
  for (uint64_t next = range.offset; next < range.end() || !ahead.empty(); ahead.pop_front()) {
    for (; next < range.end() && ahead.size() < kRangesAhead; next += kFetchedRangeBytes) {
      const ByteRange part = {next, std::min(kFetchedRangeBytes, range.end() - next)};
      ahead.push_back(std::async(std::launch::async, &Object::Fetch, this, part));
    }
    ABSL_ASSIGN_OR_RETURN(std::string fetched, ahead.front().get());
    const absl::Cord bytes(std::move(fetched));
    for (uint64_t at = 0; at < bytes.size(); at += piece_bytes) {
      ABSL_RETURN_IF_ERROR(take(bytes.Subcord(at, piece_bytes)));
    }
  }
  return absl::OkStatus();
}

}  // namespace onnxmill::stores
