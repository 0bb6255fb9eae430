#pragma once

#include <string>

#include "passes/pass.h"

namespace onnxmill {

// A sentence with the passes that would mend some of the model's `problems`, as found by trying
// them on a copy. Empty if none would.
std::string AdviceForMpsx(const Model& model, size_t problems, const PassContext& context);

}  // namespace onnxmill
