#pragma once

#include "onnxmill/v1/verification.pb.h"
#include "passes/pass.h"

namespace onnxmill {

// `given`, with what it leaves out set to suit `rounding`.
v1::Tolerance CompleteTolerance(const v1::Tolerance& given, Rounding rounding);

// The coarsest form that a model's weights have, for one whose history is not known.
Rounding RoundingOf(const Model& model);

}  // namespace onnxmill
