// The chain for the pass quantize_layers, which writes a plan that was chosen before.

#pragma once

#include "onnxmill/v1/job.pb.h"
#include "passes/precision/precision.h"
#include "passes/quantization/layer_menu.h"

namespace onnxmill {

v1::Pass PassFor(std::span<const Weight> weights, const Menu& menu, const Picks& picks,
                 Form::Method method);

// How the pass takes its samples. A search has to take them so too.
absl::StatusOr<SplitSamples> SamplesForAMenu(const Model& model, Form::Method method,
                                             PassContext& context);

}  // namespace onnxmill
