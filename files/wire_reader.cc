#include "files/wire_reader.h"

#include <algorithm>
#include <limits>

#include "base/size.h"
#include "base/text.h"

namespace onnxmill {
namespace {

constexpr uint64_t kMaxVarintBytes = 10;
constexpr uint64_t kMinWindowBytes = kKiB;
constexpr uint64_t kMaxWindowBytes = 256 * kKiB;

}  // namespace

void AppendVarint(uint64_t value, std::string& out) {
  for (; value >= 0x80; value >>= 7) out += static_cast<char>(value | 0x80);
  out += static_cast<char>(value);
}

absl::Status WireReader::Load(ByteRange range) {
  const uint64_t window_end = window_offset_ + window_.size();
  if (range.offset >= window_offset_ && range.end() <= window_end) return absl::OkStatus();

  // Read far ahead in a run of nodes, and hardly at all between big tensors.
  const bool sequential = range.offset >= window_offset_ && range.offset <= window_end;
  const uint64_t ahead =
      std::clamp<uint64_t>(sequential ? 2 * window_.size() : 0, kMinWindowBytes, kMaxWindowBytes);
  window_ = {};
  buffer_.resize(std::min(std::max(range.size, ahead), size_ - range.offset));
  ABSL_RETURN_IF_ERROR(file_->Read(range.offset, buffer_));
  window_ = buffer_;
  window_offset_ = range.offset;
  return absl::OkStatus();
}

absl::Status WireReader::Append(ByteRange range, std::string& out) {
  if (file_ != nullptr && range.size > kMaxWindowBytes) {
    out.resize(out.size() + range.size);
    return file_->Read(range.offset, std::span(out).last(range.size));
  }
  ABSL_RETURN_IF_ERROR(Load(range));
  out += window_.substr(range.offset - window_offset_, range.size);
  return absl::OkStatus();
}

absl::Status WireReader::ReadVarint(uint64_t& offset, uint64_t end, uint64_t& value) {
  const uint64_t available = std::min(kMaxVarintBytes, end - offset);
  ABSL_RETURN_IF_ERROR(Load({offset, available}));
  value = 0;
  for (uint64_t i = 0; i < available; ++i) {
    const auto byte = static_cast<unsigned char>(window_[offset - window_offset_ + i]);
    value |= uint64_t{byte & 0x7FU} << (7 * i);
    if (byte < 0x80) {
      offset += i + 1;
      return absl::OkStatus();
    }
  }
  return available < kMaxVarintBytes ? Overrun(offset, end + 1, end)
                                     : Malformed(offset, "a number that never ends");
}

absl::Status WireReader::ReadTagAndValue(uint64_t offset, uint64_t end, WireField& field) {
  field.start = offset;
  uint64_t tag = 0;
  ABSL_RETURN_IF_ERROR(ReadVarint(offset, end, tag));
  if (tag >> 3 == 0 || tag > std::numeric_limits<uint32_t>::max() || (tag & 7) > 5) {
    return Malformed(field.start, "no valid field");
  }
  field.number = tag >> 3;
  field.type = static_cast<WireType>(tag & 7);
  field.tag_end = offset;

  uint64_t size = 0;
  if (field.type == WireType::kVarint) {
    uint64_t after = offset;
    ABSL_RETURN_IF_ERROR(ReadVarint(after, end, field.varint));
    size = after - offset;
  } else if (field.type == WireType::kBytes) {
    ABSL_RETURN_IF_ERROR(ReadVarint(offset, end, size));
    if (size >> 62 != 0) return Malformed(field.start, "an impossible length");
  } else if (field.type == WireType::kFixed32 || field.type == WireType::kFixed64) {
    size = field.type == WireType::kFixed32 ? 4 : 8;
  }
  if (size > end - offset) return Overrun(field.start, offset + size, end);
  field.content = {offset, size};
  return absl::OkStatus();
}

absl::Status WireReader::ReadField(uint64_t offset, uint64_t end, WireField& field) {
  ABSL_RETURN_IF_ERROR(ReadTagAndValue(offset, end, field));
  if (field.type == WireType::kGroupEnd) return Malformed(offset, "no valid field");
  // ONNX has no groups, but an unknown field may be one. Its content runs through its end tag.
  for (uint64_t depth = field.type == WireType::kGroupStart ? 1 : 0; depth > 0;) {
    WireField inner;
    ABSL_RETURN_IF_ERROR(ReadTagAndValue(field.content.end(), end, inner));
    if (inner.type == WireType::kGroupStart) ++depth;
    if (inner.type == WireType::kGroupEnd) --depth;
    field.content.size = inner.content.end() - field.content.offset;
  }
  return absl::OkStatus();
}

absl::Status WireReader::Overrun(uint64_t offset, uint64_t needed_end, uint64_t end) const {
  if (file_ == nullptr || end < size_) return Malformed(offset, "a field that overruns its parent");
  return Error(Reason::kTruncatedModel, Quote(file_->name()), " has ", size_,
               " bytes, but its content needs at least ", needed_end,
               ".\nThe file is cut short: download or export it again.");
}

absl::Status WireReader::Malformed(uint64_t offset, std::string_view what) const {
  return Error(Reason::kInvalidModel, file_ != nullptr ? Quote(file_->name()) : "the model",
               " has ", what, " at byte ", offset,
               ".\nThe file is damaged: download or export it again.");
}

}  // namespace onnxmill
