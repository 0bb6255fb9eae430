// The content of a tensor that is inside the model file, in any of the forms that protobuf accepts.

#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "base/error.h"
#include "engine/tensor/data_type.h"
#include "files/wire_reader.h"

namespace onnxmill {

class InlineContent {
 public:
  // Looks at the fields of a TensorProto, without reading its content. `parts` are the messages
  // that protobuf would merge into it: nearly always one. The arguments must outlive the result.
  static absl::StatusOr<InlineContent> Find(WireReader& reader, std::span<const ByteRange> parts,
                                            DataType type);

  // Where the content is, if it is there in one piece and in the layout of raw_data.
  std::optional<ByteRange> contiguous() const { return contiguous_; }

  // Whether there is content only in a field that belongs to another data type.
  bool is_misplaced() const { return misplaced_; }

  // Passes the typed field to `append` in the layout of raw_data, a block at a time.
  absl::Status Decode(absl::FunctionRef<absl::Status(std::string_view)> append) const;

 private:
  InlineContent(WireReader& reader, std::span<const ByteRange> parts, DataType type)
      : reader_(&reader), parts_(parts), info_(&InfoOf(type)) {}

  bool holds_varints() const;

  WireReader* reader_;
  std::span<const ByteRange> parts_;
  const DataTypeInfo* info_;
  std::optional<ByteRange> contiguous_;
  bool misplaced_ = false;
};

}  // namespace onnxmill
