// Quantizes weights by what the samples show of their inputs.

#pragma once

#include <optional>
#include <span>
#include <vector>

#include "passes/precision/precision.h"
#include "passes/quantization/weight_plan.h"

namespace onnxmill {

// The matrix of each weight, as QuantizeMatrices gives them. All have one method. GPTQ holds the
// Hessians of one piece of the model at a time. A weight that a method cannot take falls back to a
// simpler one, and is counted.
absl::StatusOr<std::vector<std::optional<QuantizedMatrix>>> RoundOnSamples(
    const Model& model, std::span<const SharedWeight> weights, const SplitSamples& samples,
    PassContext& context);

// What the runs of that take.
absl::StatusOr<RunNeeds> NeedsOfRounding(const Model& model, std::span<const SharedWeight> weights,
                                         const Samples& samples, PassContext& context);

}  // namespace onnxmill
