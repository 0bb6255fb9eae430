// ONNX's shape inference, at any model size.

#pragma once

#include <cstdint>

#include "base/error.h"
#include "passes/ir/model.h"

namespace onnxmill {

struct InferenceOptions {
  // Fail on a node that cannot be inferred or has the wrong types, instead of skipping it.
  bool strict = false;
  // Follow the values of small integer tensors, such as the result of Shape.
  bool propagate_data = false;
};

// Records what can be inferred in the value_info and outputs of the main graph and its subgraphs.
// Returns how many declarations that added or changed. On an error, nothing is changed.
absl::StatusOr<int64_t> InferTypes(Model& model, const InferenceOptions& options);

}  // namespace onnxmill
