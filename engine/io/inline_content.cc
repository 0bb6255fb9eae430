#include "engine/io/inline_content.h"

#include <algorithm>
#include <string>

#include "engine/tensor/payload.h"
#include "files/onnx_fields.h"

namespace onnxmill {

bool InlineContent::holds_varints() const {
  return info_->typed_field != tensor_field::kFloatData &&
         info_->typed_field != tensor_field::kDoubleData;
}

absl::StatusOr<InlineContent> InlineContent::Find(WireReader& reader,
                                                  std::span<const ByteRange> parts, DataType type) {
  InlineContent content(reader, parts, type);
  std::optional<ByteRange> raw;
  ByteRange run;
  uint64_t runs = 0;
  bool elsewhere = false;
  for (const ByteRange part : parts) {
    ABSL_RETURN_IF_ERROR(reader.ForEachField(part, [&](const WireField& field) {
      if (!IsPayloadField(field)) return absl::OkStatus();
      if (field.number == tensor_field::kRawData) {
        raw = field.content;  // The last one wins.
      } else if (field.content.size > 0 && field.number == content.info_->typed_field) {
        run = field.content;
        ++runs;
      } else {
        elsewhere |= field.content.size > 0;
      }
      return absl::OkStatus();
    }));
  }
  if (raw && (raw->size > 0 || runs == 0)) {
    content.contiguous_ = raw;
  } else if (runs == 0 || (runs == 1 && !content.holds_varints())) {
    content.contiguous_ = run;
  }
  content.misplaced_ = elsewhere && content.contiguous_ && content.contiguous_->size == 0;
  return content;
}

absl::Status InlineContent::Decode(absl::FunctionRef<absl::Status(std::string_view)> append) const {
  std::string block;
  const auto decode_run = [&](const WireField& field) -> absl::Status {
    if (field.number != info_->typed_field || !IsPayloadField(field)) return absl::OkStatus();
    const uint64_t end = field.content.end();
    for (uint64_t offset = field.content.offset; offset < end;) {
      if (holds_varints()) {
        // An entry is a number or a bit pattern; either way, its low bytes are the raw form.
        uint64_t entry = 0;
        ABSL_RETURN_IF_ERROR(reader_->ReadVarint(offset, end, entry));
        if (info_->type == DataType::kBool) entry = entry != 0 ? 1 : 0;
        block.append(reinterpret_cast<const char*>(&entry), info_->entry_bytes);
      } else {
        const ByteRange piece = {offset, std::min(kBlockBytes, end - offset)};
        ABSL_RETURN_IF_ERROR(reader_->Append(piece, block));
        offset = piece.end();
      }
      if (block.size() >= kBlockBytes) {
        ABSL_RETURN_IF_ERROR(append(block));
        block.clear();
      }
    }
    return absl::OkStatus();
  };
  for (const ByteRange part : parts_) ABSL_RETURN_IF_ERROR(reader_->ForEachField(part, decode_run));
  return append(block);
}

}  // namespace onnxmill
