// Measures what each rounded weight does to a model's outputs.

#pragma once

#include <span>

#include "engine/runtime/samples.h"
#include "passes/pass.h"
#include "passes/quantization/weight_plan.h"

namespace onnxmill {

// Sets the harm of each weight that has 4 bits. It runs the model a bounded number of times on a
// few samples, each time with some weights rounded and the others as they were. Small errors add
// up, so what one half of a group does not explain is the other half's. Weights that are left in
// one group share its harm by their size.
absl::Status MeasureHarm(const Model& model, std::span<SharedWeight> weights,
                         const WeightSettings& settings, const Samples& samples,
                         PassContext& context);

}  // namespace onnxmill
