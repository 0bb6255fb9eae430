// Quantizes weights by what the samples show of their inputs.

#pragma once

#include <optional>
#include <span>
#include <vector>

#include "engine/samples/samples.h"
#include "passes/pass.h"
#include "passes/quantization/weight_plan.h"

namespace onnxmill {

// The matrix of each weight, as QuantizeMatrices gives them. With `feeds_errors_back` the method is
// GPTQ, which holds the Hessians of one piece of the model at a time. A weight that a method cannot
// take falls back to a simpler one, and is counted.
absl::StatusOr<std::vector<std::optional<QuantizedMatrix>>> RoundOnSamples(
    const Model& model, std::span<const SharedWeight> weights, const Samples& samples,
    bool feeds_errors_back, PassContext& context);

}  // namespace onnxmill
