// Figures for how far one output is from another.

#pragma once

#include <span>

#include "base/error.h"
#include "engine/ir/tensor.h"
#include "onnxmill/v1/verification.pb.h"

namespace onnxmill {

// Takes one sample into `result`, which keeps the worst of each figure. Another structure, shape or
// kind of type makes its verdict VERDICT_DIFFERS.
absl::Status Compare(std::span<const Tensor> expected, std::span<const Tensor> actual,
                     v1::OutputComparison& result);

// Gives `result` its verdict, unless it has one. `tolerance` is complete.
void Judge(const v1::Tolerance& tolerance, v1::OutputComparison& result);

}  // namespace onnxmill
