// A detector's boxes, which count only where something is detected.

#pragma once

#include "absl/status/status.h"
#include "engine/ir/tensor.h"
#include "engine/verify/task_figures.h"

namespace onnxmill {

// Adds the boxes of [..., rows, 4] for which the original's `scores`, of [..., rows, classes] or
// [..., rows], show a detection. It adds nothing for other shapes, or for offsets from anchors.
absl::Status CompareBoxes(const Tensor& expected, const Tensor& actual, const Tensor& scores,
                          LostShare& boxes);

}  // namespace onnxmill
