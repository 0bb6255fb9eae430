#pragma once

#include <string_view>

namespace onnxmill {

// The release, such as "0.2.0".
std::string_view Version();

// The short hash of the commit that was built, with "-dirty" if files had been edited since.
std::string_view BuildCommit();

}  // namespace onnxmill
