// ONNX's shape inference, at any model size.

#pragma once

#include "base/error.h"
#include "passes/ir/model.h"
#include "passes/ir/value_types.h"

namespace onnxmill {

struct InferenceOptions {
  // Fail on a node that cannot be inferred or has the wrong types, instead of skipping it.
  bool strict = false;
  // Follow the values of small integer tensors, such as the result of Shape.
  bool propagate_data = false;
  // Also fail on sizes that a node cannot run on, where ONNX's inference does not look.
  bool check_sizes = false;
};

// The types in the main graph and its subgraphs: what is declared, and what follows from it.
absl::StatusOr<ValueTypes> InferTypes(const Model& model, const InferenceOptions& options);

}  // namespace onnxmill
