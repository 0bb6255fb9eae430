// Quantizes a matrix by what is known of its inputs. It takes some lines at a time through three
// steps: grid_search.h chooses their grids, they are rounded, and code_packing.h lays the codes
// out.

#pragma once

#include <optional>
#include <span>

#include "engine/tensor/error_feedback.h"
#include "engine/tensor/quantizer.h"

namespace onnxmill {

struct Guidance {
  std::span<const float> importance;        // For each place in a line. All are above 0.
  const ErrorFeedback* feedback = nullptr;  // Without it, each value takes its nearest code.
  // What the values at each place are multiplied by before they are rounded. Empty means 1.
  std::span<const float> factors;
};

// The memory that each thread takes for a job.
uint64_t BytesOfAThread(const QuantizeJob& job);

// As QuantizeMatrices does for one job.
absl::StatusOr<std::optional<QuantizedMatrix>> QuantizeGuided(QuantizeJob job,
                                                              const Guidance& guidance,
                                                              Spill& spill, int threads);

}  // namespace onnxmill
