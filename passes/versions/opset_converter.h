#pragma once

#include <cstdint>

#include "passes/pass.h"

namespace onnxmill {

// Takes `root`, the main graph or a function's body, and its subgraphs to opset `version`, one
// opset at a time, and sets the import. It edits only the nodes that need it, so nothing is lost.
//
// libonnx's converter is not used: it rebuilds the model from a smaller IR that drops functions,
// metadata and sparse tensors, takes more than linear time, and changes some results silently.
absl::Status ConvertGraphs(Graph& root, int64_t version, EditContext& context);

}  // namespace onnxmill
