#pragma once

#include <filesystem>

#include "base/error.h"
#include "base/parallel.h"
#include "engine/io/layout.h"

namespace onnxmill {

// Writes the files of `layout` into `folder` as numbered files, from `first_number`. This is where
// payloads are evaluated: each thread holds one block at a time, and the bytes are the same on any
// number.
absl::Status WriteFiles(const Layout& layout, const std::filesystem::path& folder,
                        const Execution& execution, size_t first_number = 0);

}  // namespace onnxmill
