#pragma once

#include "engine/rewrite/type_plan.h"

namespace onnxmill {

// Keeps what 16 bits are too coarse for: arithmetic that decides a shape, an index or a
// quantization grid, the angles that positions are turned into, counts that were cast to float, and
// integers that go through floats and back.
void KeepExactArithmetic(const Model& model, const Analysis& analysis, TypeChange& change);
// Only that which decides a shape, an index or a quantization grid.
void KeepWhatSteers(const Model& model, TypeChange& change);

}  // namespace onnxmill
