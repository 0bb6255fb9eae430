#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "base/error.h"
#include "files/byte_range.h"
#include "files/file.h"

namespace onnxmill {

enum class WireType : uint8_t {
  kVarint = 0,
  kFixed64 = 1,
  kBytes = 2,
  kGroupStart = 3,
  kGroupEnd = 4,
  kFixed32 = 5,
};

// Where one protobuf field lies.
struct WireField {
  uint32_t number = 0;
  WireType type = WireType::kVarint;
  uint64_t start = 0;    // Of its tag.
  uint64_t tag_end = 0;  // Where the length starts, if there is one.
  ByteRange content;     // Without tag and length.
  uint64_t varint = 0;   // The value, for kVarint.

  ByteRange whole() const { return {start, content.end() - start}; }
};

void AppendVarint(uint64_t value, std::string& out);

// Reads protobuf's wire format from a file or from memory. Unlike protobuf's own reader it takes
// 64-bit offsets, and reads only what it is asked for. One thread at a time.
class WireReader {
 public:
  // `file` and `bytes` must outlive the reader.
  WireReader(const ByteSource& file, uint64_t size) : file_(&file), size_(size) {}
  explicit WireReader(std::string_view bytes) : size_(bytes.size()), window_(bytes) {}
  WireReader(const WireReader&) = delete;
  WireReader& operator=(const WireReader&) = delete;

  uint64_t size() const { return size_; }

  // Calls `visit(const WireField&)`, which returns a status, for each field of a message.
  template <typename Visit>
  absl::Status ForEachField(ByteRange message, Visit visit) {
    for (uint64_t offset = message.offset; offset < message.end();) {
      WireField field;
      ABSL_RETURN_IF_ERROR(ReadField(offset, message.end(), field));
      ABSL_RETURN_IF_ERROR(visit(field));
      offset = field.content.end();
    }
    return absl::OkStatus();
  }

  // Reads the varint at `offset`, which must end by `end`, and moves `offset` past it.
  absl::Status ReadVarint(uint64_t& offset, uint64_t end, uint64_t& value);

  absl::Status Append(ByteRange range, std::string& out);

 private:
  absl::Status ReadField(uint64_t offset, uint64_t end, WireField& field);
  absl::Status ReadTagAndValue(uint64_t offset, uint64_t end, WireField& field);
  // Moves the window so that it holds `range`.
  absl::Status Load(ByteRange range);
  absl::Status Overrun(uint64_t offset, uint64_t needed_end, uint64_t end) const;
  absl::Status Malformed(uint64_t offset, std::string_view what) const;

  const ByteSource* file_ = nullptr;
  uint64_t size_;
  std::string buffer_;
  std::string_view window_;
  uint64_t window_offset_ = 0;
};

}  // namespace onnxmill
