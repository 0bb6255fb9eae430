// ONNX Runtime's library is loaded, not linked, so that users can judge with the one that they run.
#pragma once

#include <filesystem>
#include <string>

#include "base/error.h"

namespace onnxmill {

// Loads `file`, or the bundled library if that is empty, with its usage reports off. It has to come
// before a second thread starts, and before the first model is run.
absl::Status LoadRuntime(const std::filesystem::path& file = {});

// Such as "1.32.0". Empty until a library is loaded.
std::string RuntimeVersion();

}  // namespace onnxmill
