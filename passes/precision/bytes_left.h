// How the lossy passes account for the weights that they leave in float32.

#pragma once

#include <string_view>

#include "engine/rewrite/edit_context.h"

namespace onnxmill {

// Adds a float32 tensor's size to the counter bytes_left_<reason>.
inline void NoteBytesLeft(std::string_view reason, const Tensor& tensor, EditContext& context) {
  if (tensor.type() != DataType::kFloat) return;
  context.Note(absl::StrCat("bytes_left_", reason), static_cast<int64_t>(tensor.byte_size()));
}

// Also counts the tensor, in skipped_<reason>.
inline void NoteSkipped(std::string_view reason, const Tensor& tensor, EditContext& context) {
  context.Note(absl::StrCat("skipped_", reason));
  NoteBytesLeft(reason, tensor, context);
}

}  // namespace onnxmill
