// Changes a model from one floating-point type to another, or from int64 to int32.

#pragma once

#include "engine/rewrite/edit_context.h"
#include "engine/rewrite/type_plan.h"

namespace onnxmill {

// Retypes nodes, constants, attributes and declarations, and puts one Cast on each value that is
// read in another type than it is made in. The model has no functions. The analysis follows.
void Retype(Model& model, Analysis& analysis, TypeChange change, EditContext& context);

// An idle Cast is one of `type` to `type`. Before Retype, it would hide who reads what.
bool HasIdleCasts(const Model& model, const Analysis& analysis, DataType type);
void RemoveIdleCasts(Model& model, Analysis& analysis, DataType type, EditContext& context);

}  // namespace onnxmill
