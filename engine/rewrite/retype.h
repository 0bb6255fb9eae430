// Changes a model from one floating-point type to another.

#pragma once

#include "engine/rewrite/edit_context.h"
#include "engine/rewrite/type_plan.h"

namespace onnxmill {

// Retypes nodes, constants, attributes and declarations, and puts one Cast on each value that is
// read in another type than it is made in. The model has no functions. The analysis follows.
void Retype(Model& model, Analysis& analysis, TypeChange change, EditContext& context);

// Removes each Cast of `type` to `type`. Before Retype, they would hide who reads what.
void RemoveIdleCasts(Model& model, Analysis& analysis, DataType type, EditContext& context);

}  // namespace onnxmill
