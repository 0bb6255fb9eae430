#pragma once

#include <string_view>

namespace onnxmill {

// The release, such as "0.1.0".
std::string_view Version();

}  // namespace onnxmill
