// The ranges of output channels that gain most from 8 bits in a transformer, found from its graph:
// the values and keys of each attention, the head's frequent tokens, and the layers that narrow the
// feed-forward blocks at both ends of the model.

#pragma once

#include <cstdint>
#include <span>

#include "passes/quantization/weight_plan.h"

namespace onnxmill {

// Gives each such range layers of its own, and returns those. Together they cost as much as byte
// scales save. `weights` are the model's, and are no longer valid afterwards. Without
// `token_counts`, the first tokens count as the frequent ones, as they do in BPE.
KeptNodes SplitOffWideRanges(Model& model, std::span<const SharedWeight> weights,
                             std::span<const uint64_t> token_counts, EditContext& context);

}  // namespace onnxmill
