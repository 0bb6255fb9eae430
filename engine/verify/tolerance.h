#pragma once

#include "engine/ir/model.h"
#include "engine/rewrite/edit_context.h"
#include "onnxmill/v1/verification.pb.h"

namespace onnxmill {

// `given`, with what it leaves out set to suit `rounding`.
v1::Tolerance CompleteTolerance(const v1::Tolerance& given, Rounding rounding);

// The coarsest form that a model's weights have, for one whose history is not known.
Rounding RoundingOf(const Model& model);

}  // namespace onnxmill
