// Quantizes weights by what the samples show of their inputs.

#pragma once

#include <span>

#include "engine/runtime/samples.h"
#include "passes/pass.h"
#include "passes/quantization/weight_plan.h"

namespace onnxmill {

// With `feeds_errors_back` it is GPTQ, and holds the Hessians of one piece of the model at a time.
// A weight that a method cannot take falls back to a simpler one, and is counted.
absl::Status RoundOnSamples(const Model& model, std::span<SharedWeight> weights,
                            const Samples& samples, bool feeds_errors_back, PassContext& context);

}  // namespace onnxmill
