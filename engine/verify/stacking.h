// Several samples as one batch, for a model whose batch was fixed in the original.

#pragma once

#include <span>
#include <vector>

#include "engine/samples/samples.h"
#include "engine/verify/pairing.h"

namespace onnxmill {

// The samples of the batch that begins with `index`: the next ones that can share a run with it,
// and itself again in place of any that cannot.
absl::StatusOr<std::vector<size_t>> BatchFrom(size_t index, const Selection& samples,
                                              const Pairing& pairing);

// The value `name` of the original in such a batch, from what it is for each of the samples.
absl::StatusOr<std::vector<Tensor>> Stacked(std::span<const std::vector<Tensor>> rows,
                                            const std::string& name, const Pairing& pairing);

}  // namespace onnxmill
