#include "engine/runtime/settings.h"

#include <algorithm>

namespace onnxmill {

RunBudget RunBudget::Of(uint64_t asked, uint64_t usable) {
  constexpr uint64_t kOwnBytes = 128 * kMiB;  // The worker and ONNX Runtime themselves.
  const uint64_t room = usable - std::min(kOwnBytes, usable / 2);
  if (asked == 0) return {.bytes = std::min(usable / 2, 4 * kGiB), .ceiling = room};
  return {.bytes = std::min(asked, room), .ceiling = std::min(asked, room)};
}

}  // namespace onnxmill
