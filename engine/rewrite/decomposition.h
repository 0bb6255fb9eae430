// Operators written out in simpler ones. The message of a CANNOT_CONVERT error is a clause that
// says why not, such as "its axes are not known".

#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "base/error.h"
#include "engine/edit/builder.h"

namespace onnxmill {

// A parameter that an operator needs where the model has none.
Tensor Filled(float value, DataType type, const Ints& dims);

// Whether we have a rule for the node, as its graph's opset means it.
bool HasDecomposition(const Node& node);

// Rewrites the builder's node by a rule of ours. The node does the last step, and so keeps its name
// and its first output. After an error it is as it was, but unread nodes may have been added.
absl::Status Decompose(NodeBuilder& builder);

// Puts ONNX's own definition of the operator in the node's place, and returns the new nodes, those
// in subgraphs too. Their names may clash. Empty if there is no definition at the graph's opset.
// It refuses a node for which the definition computes something else.
absl::StatusOr<std::optional<std::vector<Node*>>> InlineDefinition(NodeBuilder& builder);

}  // namespace onnxmill
