// What the simplifying passes offer to other families.

#pragma once

#include "passes/pass.h"

namespace onnxmill {

// As the pass simplify does without options. What it notes is not kept.
absl::Status TrySimplify(Model& model, const PassContext& context);

}  // namespace onnxmill
