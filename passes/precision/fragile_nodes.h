// The nodes that a graph itself shows to need float32, without running it.

#pragma once

#include "passes/pass.h"
#include "passes/precision/type_plan.h"

namespace onnxmill {

// Keeps what 16 bits are too coarse for: arithmetic that decides a shape, an index or a
// quantization grid, and the angles that positions are turned into.
void KeepExactArithmetic(const Model& model, const ElementTypes& types, TypeChange& change);

// Keeps the arithmetic around constants that are too small or too large for float16. A constant
// that only stands for "minus infinity" before a Softmax is no reason: it is clamped. Returns the
// values that carry such a mask.
absl::StatusOr<ValueSet> KeepOutOfRangeArithmetic(const Model& model, const ElementTypes& types,
                                                  const Execution& execution, TypeChange& change);

}  // namespace onnxmill
