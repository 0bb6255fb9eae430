// What the MPSX runtime does with a model, as read from its source (prisma-ai/MPSX,
// Sources/MPSX/ONNX).

#pragma once

#include <string>
#include <vector>

#include "engine/analysis/analysis.h"
#include "engine/ir/model.h"

namespace onnxmill {

// Whether the script that MPSX comes with transposes this Conv's weight, so that the runtime takes
// the Conv for a depthwise one.
bool IsDepthwiseForMpsx(const Node& conv);

bool SuitsMpsx(const Node& node, const Analysis& analysis);

// One printable line for each thing that the runtime would reject or misread. `model` is still
// standard ONNX.
std::vector<std::string> FindMpsxProblems(const Model& model, const Analysis& analysis);

}  // namespace onnxmill
