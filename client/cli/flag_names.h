#pragma once

#include <string>
#include <string_view>

namespace onnxmill::cli {

// Messages name a setting as any client has it, such as `max_error`. This puts its flag there.
// What stands in double quotes is a name from a model or a user, and stays as it is.
std::string WithFlagNames(std::string_view message);

}  // namespace onnxmill::cli
