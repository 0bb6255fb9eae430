// What the callers of AWS's common runtime share.

#pragma once

#include <string>
#include <string_view>

#include "aws/common/byte_buf.h"
#include "aws/crt/io/Bootstrap.h"

namespace onnxmill::stores {

// Starts the library and its threads on first use. They last as long as the process.
Aws::Crt::Io::ClientBootstrap& Bootstrap();
aws_allocator* Allocator();

inline aws_byte_cursor Cursor(std::string_view text) {
  return aws_byte_cursor_from_array(text.data(), text.size());
}
inline std::string_view TextOf(aws_byte_cursor cursor) {
  return {reinterpret_cast<const char*>(cursor.ptr), cursor.len};
}

// What `write` appends to a buffer, or nothing if it fails.
template <typename Write>
std::string Appended(Write write) {
  aws_byte_buf buffer;
  aws_byte_buf_init(&buffer, aws_default_allocator(), 0);
  std::string text;
  if (write(&buffer) == AWS_OP_SUCCESS) text = TextOf(aws_byte_cursor_from_buf(&buffer));
  aws_byte_buf_clean_up(&buffer);
  return text;
}

// The first of these variables that is set to anything, without white space around it.
std::string Environment(std::initializer_list<const char*> names);

}  // namespace onnxmill::stores
