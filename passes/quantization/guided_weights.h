// Quantizes weights by what the samples show of their inputs.

#pragma once

#include <optional>
#include <span>
#include <vector>

#include "passes/pass.h"
#include "passes/quantization/quantized_forms.h"

namespace onnxmill {

// One result for each weight, as QuantizeMatrices gives. With `feeds_errors_back` it is GPTQ, and
// holds the Hessians of one piece of the model at a time. A weight that a method cannot take falls
// back to a simpler one, and is counted.
absl::StatusOr<std::vector<std::optional<QuantizedMatrix>>> QuantizeOnSamples(
    const Model& model, std::span<const QuantizedWeight> weights, bool feeds_errors_back,
    PassContext& context);

}  // namespace onnxmill
