// Byte counts as people type and read them.

#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace onnxmill {

inline constexpr uint64_t kKiB = 1024;
inline constexpr uint64_t kMiB = 1024 * kKiB;
inline constexpr uint64_t kGiB = 1024 * kMiB;

// Reads "4096", "64k", "1.5 GiB" or "2GB", in any letter case. KB, MB, GB and TB are powers of
// 1000; K, Ki and KiB (and so on) are powers of 1024.
std::optional<uint64_t> ParseSize(std::string_view text);

// "512 B", "86.2 MiB".
std::string FormatSize(uint64_t bytes);

}  // namespace onnxmill
