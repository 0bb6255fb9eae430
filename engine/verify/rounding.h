// How coarse a model's numbers are, where its history is not known. Only what its outputs depend on
// counts.

#pragma once

#include "engine/ir/model.h"
#include "engine/rewrite/edit_context.h"

namespace onnxmill {

// The coarsest form of its weights and arithmetic.
absl::StatusOr<Rounding> RoundingOf(const Model& model);

// The coarsest form that one model has in place of a finer one of the other's.
absl::StatusOr<Rounding> RoundingBetween(const Model& a, const Model& b);

}  // namespace onnxmill
