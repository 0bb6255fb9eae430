// Which opsets were released with which IR version.

#pragma once

#include <algorithm>
#include <array>
#include <cstdint>

namespace onnxmill {

// For each IR version from 3 on, the first opset that came with it (and that runtimes still run).
inline constexpr auto kFirstOpsets =
    std::to_array<int64_t>({7, 9, 10, 11, 12, 15, 19, 21, 23, 24, 25, 28});

inline int64_t FirstOpsetOfIrVersion(int64_t ir_version) {
  return kFirstOpsets[std::clamp<int64_t>(ir_version - 3, 0, kFirstOpsets.size() - 1)];
}

inline int64_t IrVersionOfOpset(int64_t opset) {
  return 2 +
         std::max<int64_t>(1, std::ranges::upper_bound(kFirstOpsets, opset) - kFirstOpsets.begin());
}

}  // namespace onnxmill
