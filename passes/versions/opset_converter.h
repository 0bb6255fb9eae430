#pragma once

#include <cstdint>

#include "passes/pass.h"

namespace onnxmill {

// These take graphs and their subgraphs to opset `version`, one opset at a time, and set the
// import. They edit only the nodes that need it, so nothing is lost.
//
// libonnx's converter is not used: it rebuilds the model from a smaller IR that drops functions,
// metadata and sparse tensors, takes more than linear time, and changes some results silently.
absl::Status ConvertMainGraph(Model& model, int64_t version, EditContext& context);
absl::Status ConvertFunctions(Model& model, int64_t version, EditContext& context);

}  // namespace onnxmill
