#include "files/splicer.h"

#include <optional>

#include "files/onnx_fields.h"
#include "files/wire_reader.h"

namespace onnxmill {
namespace {

// Replaces a range of the skeleton with `bytes`, and then with a payload if there is one.
struct Edit {
  ByteRange range;
  std::string bytes;
  std::optional<size_t> payload;
};

class Splicer {
 public:
  Splicer(std::string_view skeleton, std::span<const uint64_t> payload_sizes)
      : reader_(skeleton), payload_sizes_(payload_sizes) {}

  // Adds the edits inside a message, in order, and returns its new size.
  absl::StatusOr<uint64_t> EditMessage(OnnxMessage kind, ByteRange range) {
    if (kind == OnnxMessage::kTensor) return EditTensor(range);
    uint64_t size = range.size;
    ABSL_RETURN_IF_ERROR(reader_.ForEachField(range, [&](const WireField& field) -> absl::Status {
      const std::optional<OnnxMessage> child = ChildMessage(kind, field);
      if (!child) return absl::OkStatus();
      const size_t slot = edits_.size();
      edits_.push_back({LengthOf(field)});
      ABSL_ASSIGN_OR_RETURN(const uint64_t child_size, EditMessage(*child, field.content));
      if (edits_.size() == slot + 1) {
        edits_.pop_back();
      } else {
        AppendVarint(child_size, edits_[slot].bytes);
        size += edits_[slot].bytes.size() + child_size - (field.content.end() - field.tag_end);
      }
      return absl::OkStatus();
    }));
    return size;
  }

  const std::vector<Edit>& edits() const { return edits_; }

 private:
  static ByteRange LengthOf(const WireField& field) {
    return {field.tag_end, field.content.offset - field.tag_end};
  }

  absl::StatusOr<uint64_t> EditTensor(ByteRange range) {
    std::optional<WireField> raw_data;
    std::optional<WireField> marker;
    ABSL_RETURN_IF_ERROR(reader_.ForEachField(range, [&](const WireField& field) {
      if (field.number == tensor_field::kRawData && IsPayloadField(field)) raw_data = field;
      if (field.number == tensor_field::kMarker) marker = field;
      return absl::OkStatus();
    }));
    if (!marker || !raw_data) return range.size;

    const uint64_t payload_size = payload_sizes_[marker->varint];
    Edit length = {.range = LengthOf(*raw_data), .payload = marker->varint};
    AppendVarint(payload_size, length.bytes);
    const uint64_t size =
        range.size - length.range.size + length.bytes.size() + payload_size - marker->whole().size;
    edits_.push_back(std::move(length));
    edits_.push_back({marker->whole()});  // Protobuf writes unknown fields last.
    return size;
  }

  WireReader reader_;
  std::span<const uint64_t> payload_sizes_;
  std::vector<Edit> edits_;
};

}  // namespace

absl::StatusOr<SplicedModel> SpliceModel(std::string_view skeleton,
                                         std::span<const uint64_t> payload_sizes) {
  Splicer splicer(skeleton, payload_sizes);
  ABSL_RETURN_IF_ERROR(splicer.EditMessage(OnnxMessage::kModel, {0, skeleton.size()}).status());

  SplicedModel model;
  uint64_t copied = 0;
  for (const Edit& edit : splicer.edits()) {
    absl::StrAppend(&model.bytes, skeleton.substr(copied, edit.range.offset - copied), edit.bytes);
    if (edit.payload) model.gaps.push_back({model.bytes.size(), *edit.payload});
    copied = edit.range.end();
  }
  model.bytes += skeleton.substr(copied);
  return model;
}

}  // namespace onnxmill
