// What the files of decomposition rules share.

#pragma once

#include <span>
#include <string_view>

#include "engine/analysis/parameters.h"
#include "engine/rewrite/decomposition.h"

namespace onnxmill {

struct Decomposition {
  std::string_view op_types;  // Separated by spaces, each as Node::full_type has it.
  absl::Status (*rule)(NodeBuilder&);
  std::string_view attributes;  // Those that the rule knows. Any other stops it.
  uint32_t outputs = 1;         // A bit for each one that the rule gives.
  int64_t since = 0;            // Before this opset, the operator meant something else.
};

std::span<const Decomposition> ActivationDecompositions();
std::span<const Decomposition> AttentionDecompositions();
std::span<const Decomposition> EinsumDecompositions();
std::span<const Decomposition> LayerDecompositions();
std::span<const Decomposition> MultiHeadDecompositions();
std::span<const Decomposition> NormalizationDecompositions();
std::span<const Decomposition> PackedWeightDecompositions();

inline absl::Status EndWith(NodeBuilder& b, std::string_view op, Value* first, Value* second) {
  b.Become(op, {first, second});
  return absl::OkStatus();
}

inline absl::Status EndAs(NodeBuilder& b, Value* result) {
  return EndWith(b, "Identity", result, nullptr);
}

// Makes the node's further output, if it has that one, a copy of `result`.
void GiveOutput(NodeBuilder& b, size_t index, Value* result);

// Why ONNX's definition of the operator computes something else than this node does, as a clause.
// Empty if it computes the same.
std::string_view FlawOfDefinition(const NodeBuilder& b);

// Adds a Slice of one axis.
Value* Sliced(NodeBuilder& b, Value* value, int64_t axis, int64_t start, int64_t end,
              int64_t step = 1);

// Adds a list of the one size that `value` has on `axis`.
Value* SizeOnAxis(Builder& b, Value* value, int64_t axis);

template <typename... Pieces>
absl::Status NoRule(const Pieces&... cause) {
  return Error(Reason::kCannotConvert, cause...);
}

}  // namespace onnxmill
