// The function bodies by which ONNX defines some operators in terms of others.

#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "base/error.h"
#include "engine/ir/graph.h"

namespace onnxmill {

// The definition of `node` at `opset`, as a subgraph of it that has one input and one output for
// each of the node's. Null if there is none. Its names may clash with those of the model.
absl::StatusOr<std::unique_ptr<Graph>> DefinitionOf(
    Node& node, int64_t opset, const std::vector<onnx::TypeProto>& input_types);

// From which opset on the node's operator has a definition, if it has any.
std::optional<int64_t> FirstOpsetWithDefinition(const Node& node);

}  // namespace onnxmill
