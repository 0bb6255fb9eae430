// Rewrites the nodes that apply a weight in a way of their own as plain MatMuls, Gemms and Convs,
// which can be quantized. No result changes but for its rounding.

#pragma once

#include "engine/ir/model.h"
#include "engine/rewrite/edit_context.h"
#include "engine/rewrite/type_plan.h"

namespace onnxmill {

// It always takes Einsum and ONNX Runtime's fused layers. Integer kernels also want a matrix, on
// the right, with no factor and no turned input.
enum class Exposure : bool { kForStorage, kForKernels };

absl::Status ExposeLayers(Model& model, const KeptNodes& kept, Exposure exposure,
                          EditContext& context);

}  // namespace onnxmill
