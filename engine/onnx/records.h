// ONNX's own shape inference, at any model size, for the passes that write types into a model.
// Checkers and runtimes hold what a model records against this inference, so records come from it.
// A pass that has something to decide asks the Analysis instead.

#pragma once

#include <utility>

#include "absl/container/flat_hash_map.h"
#include "base/error.h"
#include "engine/ir/model.h"
#include "engine/ir/types.h"

namespace onnxmill {

struct InferenceOptions {
  // Fail on a node that cannot be inferred or has the wrong types, instead of skipping it.
  bool strict = false;
  // Follow the values of small integer tensors, such as the result of Shape.
  bool propagate_data = false;
  // Also fail on sizes that a node cannot run on, where ONNX's inference does not look.
  bool check_sizes = false;
  // Leave open the sizes that runtimes do not agree with. Only the check wants them as they are.
  bool forgets_disputes = true;
};

class Records {
 public:
  void Set(const Value& value, onnx::TypeProto type) { types_[&value] = std::move(type); }
  // Null if not even the element type is known.
  const onnx::TypeProto* Of(const Value* value) const {
    const auto found = types_.find(value);
    return found == types_.end() ? nullptr : &found->second;
  }

 private:
  absl::flat_hash_map<const Value*, onnx::TypeProto> types_;
};

// For the main graph and its subgraphs: what is recorded already, and what follows from it.
absl::StatusOr<Records> InferRecords(const Model& model, const InferenceOptions& options);

}  // namespace onnxmill
