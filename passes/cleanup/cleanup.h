// What the clean-up passes offer to each other and to other families. Each is in the file of its
// name.

#pragma once

#include "passes/pass.h"

namespace onnxmill {

absl::Status EliminateDeadNodes(Model& model, PassContext& context);
absl::Status EliminateUnusedInitializer(Model& model, PassContext& context);
absl::Status EliminateUnusedInput(Model& model, PassContext& context);
absl::Status EliminateUnusedOutput(Model& model, PassContext& context);
absl::Status EliminateUnusedValueInfo(Model& model, PassContext& context);
absl::Status EliminateUnusedProtos(Model& model, PassContext& context);
absl::Status IncludeInitializerToGraphInput(Model& model, PassContext& context);
void NameNodes(Model& model, bool only_missing, PassContext& context);
void StripDocStrings(Model& model, bool with_metadata, PassContext& context);

}  // namespace onnxmill
