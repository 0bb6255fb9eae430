#pragma once

#include "base/parallel.h"
#include "engine/rewrite/type_plan.h"

namespace onnxmill {

// Keeps the arithmetic around what the graph itself shows to be too small or too large for float16:
// constants, and integer sums. A constant that only stands for "minus infinity" before a Softmax is
// no reason: it is clamped. Returns the values that carry such a mask.
absl::StatusOr<ValueSet> KeepOutOfRangeArithmetic(const Model& model, const Analysis& analysis,
                                                  const Execution& execution, TypeChange& change);

}  // namespace onnxmill
