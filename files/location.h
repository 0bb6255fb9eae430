// The names by which a model refers to its data files.

#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#include "base/error.h"

namespace onnxmill {

// The one spelling of an external `location`: "./a/../w.bin" is "w.bin". Refuses what is absolute,
// leaves the model's folder or is one of ONNX Runtime's memory tags.
absl::StatusOr<std::string> NormalizeLocation(std::string_view location);

// The name of an output's data file: NAME, NAME_1, NAME_2 and so on.
std::string DataFileName(std::string_view first_name, size_t index);

}  // namespace onnxmill
