// The layers whose small errors do not stay small.

#pragma once

#include "engine/ir/model.h"
#include "engine/rewrite/type_plan.h"

namespace onnxmill {

// Keeps the layers whose result goes into a logarithm, which makes as much of a quiet band as of a
// loud one, or into Sin or Cos, for which only its last digits count.
void KeepDelicateLayers(const Model& model, KeptNodes& kept);

// The values that reach an output of the model without going through another layer. What is rare in
// these, such as one confident detection in a map, is often all that the model is for.
ValueSet FindFinalValues(const Model& model);

}  // namespace onnxmill
