// Writes layers that round their input as the model runs.
//
//   MatMul(x, w)  ->  q, s, z = DynamicQuantizeLinear(x)
//                     Mul(Cast(MatMulInteger(q, w: int8, z)), Mul(s, w_scales))

#pragma once

#include "passes/quantization/int8_writer.h"

namespace onnxmill {

absl::Status WriteDynamic(IntegerLayers layers, Int8Writer& writer, Spill& spill);

}  // namespace onnxmill
