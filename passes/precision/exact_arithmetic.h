#pragma once

#include "passes/precision/type_plan.h"

namespace onnxmill {

// Keeps what 16 bits are too coarse for: arithmetic that decides a shape, an index or a
// quantization grid, and the angles that positions are turned into.
void KeepExactArithmetic(const Model& model, const ElementTypes& types, TypeChange& change);

}  // namespace onnxmill
