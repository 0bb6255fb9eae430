#pragma once

#include "engine/rewrite/type_plan.h"

namespace onnxmill {

// Keeps what 16 bits are too coarse for: arithmetic that decides a shape, an index or a
// quantization grid, and the angles that positions are turned into.
void KeepExactArithmetic(const Model& model, const Analysis& analysis, TypeChange& change);

}  // namespace onnxmill
