// Transposes of any size, worked out a band of the result at a time.

#pragma once

#include <cstdint>
#include <memory>
#include <span>

#include "engine/tensor/payload.h"
#include "engine/tensor/spill.h"

namespace onnxmill {

// Makes transposed payloads. They share the last few bands that were read, so together they hold a
// fixed amount of memory, and are fast when they are read roughly in order.
class Permuter {
 public:
  static constexpr uint64_t kBandBytes = 8 * kMiB;

  explicit Permuter(uint64_t band_bytes = kBandBytes);

  // Axis i of the result is axis `order[i]` of `source`, which has `dims` and elements of `width`
  // bytes. Each band may read all over `source`. A matrix with so many rows that those reads would
  // be tiny is turned at once, a slab at a time, into `spill`.
  absl::StatusOr<PayloadPtr> Permute(PayloadPtr source, uint64_t width,
                                     std::span<const int64_t> dims, std::span<const int64_t> order,
                                     Spill& spill) const;

 private:
  class Bands;
  class Permuted;

  std::shared_ptr<Bands> bands_;
};

}  // namespace onnxmill
