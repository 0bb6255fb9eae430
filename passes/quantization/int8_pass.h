// The steps that quantize_static and quantize_dynamic share.

#pragma once

#include <vector>

#include "passes/pass.h"
#include "passes/quantization/plan.h"

namespace onnxmill {

// `options`, and those that both passes have.
std::vector<OptionDescriptor> WithInt8Options(std::vector<OptionDescriptor> options,
                                              bool has_samples_anyway);

// Gives each layer that can have it `form`, which rounds inputs, as far as the options allow.
absl::Status QuantizeLayers(Model& model, Form form, PassContext& context);

}  // namespace onnxmill
