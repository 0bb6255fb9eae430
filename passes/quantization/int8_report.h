// What quantize_static and quantize_dynamic tell the user.

#pragma once

#include "passes/quantization/quantizer.h"

namespace onnxmill {

// Counts what `result` has in integers, and says why each other node of `model` stays float.
void ReportInt8(const Model& model, const Analysis& analysis, const KeptNodes& kept,
                const QuantizedModel& result, PassContext& context);

// Of that, what rounding has lost in each layer.
void ReportIntegerLayers(IntegerLayers layers, PassContext& context);

}  // namespace onnxmill
