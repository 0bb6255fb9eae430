// Statistics of float32 payloads, gathered block by block on several threads.

#pragma once

#include <span>
#include <vector>

#include "base/error.h"
#include "base/parallel.h"
#include "engine/tensor/payload.h"

namespace onnxmill {

// The largest absolute value of each payload: NaN if it has one, and 0 if it is empty.
absl::StatusOr<std::vector<float>> MaxMagnitudes(std::span<const PayloadPtr> payloads,
                                                 const Execution& execution);

// The same, among the finite values.
absl::StatusOr<std::vector<float>> MaxFiniteMagnitudes(std::span<const PayloadPtr> payloads,
                                                       const Execution& execution);

// For each payload, whether float16 holds all its values exactly.
absl::StatusOr<std::vector<bool>> AreExactInFloat16(std::span<const PayloadPtr> payloads,
                                                    const Execution& execution);

}  // namespace onnxmill
