// How a model's own functions call each other.

#pragma once

#include <cstdint>

#include "base/error.h"
#include "engine/ir/model.h"

namespace onnxmill {

// libonnx's own limits.
inline constexpr int kMaxCallDepth = 100;
inline constexpr size_t kMaxFunctions = 10'000;

// Shape inference visits a function once for each call, so a small model could keep it busy
// forever.
inline constexpr uint64_t kMaxCalledNodes = 10'000'000;

// How many nodes the main graph would have with every call replaced by its function's body.
// Refuses recursion, which crashes libonnx, and calls nested deeper than kMaxCallDepth.
absl::StatusOr<uint64_t> CountInlinedNodes(const Model& model);

// Refuses as CountInlinedNodes does, and past kMaxFunctions or kMaxCalledNodes.
absl::Status CheckCalls(const Model& model);

}  // namespace onnxmill
