// Payloads in which each element follows from the one at the same place in another.

#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include "engine/tensor/payload.h"

namespace onnxmill {

// Turns a run of whole elements, the first of which has the index `first`, into as many others.
// Both spans are aligned for any type. Threads call it at once.
using ElementMap =
    std::function<absl::Status(uint64_t first, std::span<const char> from, std::span<char> to)>;

PayloadPtr MappedPayload(PayloadPtr source, uint64_t from_width, uint64_t to_width, ElementMap map);

// Which channel an element is in. The elements come in runs of one channel; these cycle through
// `period` channels, and after every `group` elements move on to the next `period`.
struct ChannelLayout {
  uint64_t run;
  uint64_t period;
  uint64_t group;

  bool operator==(const ChannelLayout&) const = default;
};

// Multiplies float32 values by the factor of their channel.
PayloadPtr ScaledPayload(PayloadPtr floats, ChannelLayout layout, std::vector<double> factors);

}  // namespace onnxmill
