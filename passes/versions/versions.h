// The version passes that other passes are made of. Each is in the file of its name.

#pragma once

#include <cstdint>

#include "passes/pass.h"

namespace onnxmill {

absl::Status ConvertOpset(Model& model, int64_t version, PassContext& context);
absl::Status InlineFunctions(Model& model, PassContext& context);

}  // namespace onnxmill
