// Paths that are written to or read from in order, and never replaced.

#pragma once

#include <filesystem>
#include <optional>

namespace onnxmill {

// The number of our own descriptor that `path` stands for, as /dev/stdout and /dev/fd/3 do.
std::optional<int> DescriptorNamedBy(const std::filesystem::path& path);

// Whether it is one of those, a pipe or a device.
bool IsStream(const std::filesystem::path& path);

}  // namespace onnxmill
