// Writes layers between pairs of QuantizeLinear and DequantizeLinear.

#pragma once

#include <span>

#include "passes/quantization/int8_writer.h"

namespace onnxmill {

// As ONNX Runtime fuses them: see placement.h, which gives `operators`.
void WriteForOnnxRuntime(const Model& model, const Study& study,
                         std::span<const Int8Layer* const> layers,
                         std::span<const Node* const> operators, Int8Writer& writer);

// Signed pairs on the layers' inputs, on their float weights and on residual branches. TensorRT
// picks the kernels, and rounds the results as their readers want them.
void WriteForTensorRt(const Study& study, std::span<const Int8Layer* const> layers,
                      Int8Writer& writer);

// The other input of an Add that alone reads the Conv's result. Null if there is none.
const Value* ResidualOf(const Layer& layer);

}  // namespace onnxmill
