#pragma once

#include "engine/ir/model.h"

namespace onnxmill {

// Rules move values between scopes without a thought for names. This renames each value whose name
// is taken in its own graph or an enclosing one; never one whose name is fixed.
void RenameClashes(Model& model);

}  // namespace onnxmill
