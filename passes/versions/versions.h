// What the version passes offer to other families.

#pragma once

#include <cstdint>

#include "passes/pass.h"

namespace onnxmill {

absl::Status ConvertOpset(Model& model, int64_t version, PassContext& context);
absl::Status InlineFunctions(Model& model, PassContext& context);

// Does nothing if the model is at `version` or beyond. Up to IR 3, initializers are listed as
// inputs and are constants all the same; so that they stay constants, they leave the inputs.
void RaiseIrVersion(Model& model, int64_t version, EditContext& context);

}  // namespace onnxmill
