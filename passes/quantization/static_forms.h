// Writes layers between pairs of QuantizeLinear and DequantizeLinear.

#pragma once

#include <vector>

#include "passes/quantization/int8_writer.h"
#include "passes/quantization/layer_calibrator.h"

namespace onnxmill {

// The values besides the layers' inputs that `form` may round. A layer whose result must not be
// rounded goes from `layers` into `kept`.
ValueSet ValuesToRound(const Model& model, const Form& form, std::vector<IntegerLayer>& layers,
                       KeptNodes& kept);

// As ONNX Runtime fuses them: see placement.h. Returns the operators besides the layers that then
// compute in integers.
std::vector<const Node*> WriteForOnnxRuntime(const Model& model, const Calibration& calibration,
                                             IntegerLayers layers, const KeptNodes& kept,
                                             Int8Writer& writer);

// Signed pairs on the layers' inputs, on their float weights and on residual branches. TensorRT
// picks the kernels, and rounds the results as their readers want them.
void WriteForTensorRt(const Calibration& calibration, IntegerLayers layers, Int8Writer& writer);

}  // namespace onnxmill
