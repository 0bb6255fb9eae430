// Recognizes the files that people mistake for a model or for its data.

#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace onnxmill {

inline constexpr uint64_t kFileKindBytes = 256;

struct FileKind {
  std::string_view description;  // Follows "it".
  std::string_view advice;
};

// `head` is the first kFileKindBytes of a file that has already proved unusable.
std::optional<FileKind> RecognizeFile(std::string_view head);

}  // namespace onnxmill
