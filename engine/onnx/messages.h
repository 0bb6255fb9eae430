#pragma once

#include <string>
#include <string_view>

namespace onnxmill {

// A message of libonnx's as one printable line, without its tags and source paths, and with the
// common ones in plain words.
std::string InPlainWords(std::string_view message);

}  // namespace onnxmill
