#include "engine/rewrite/clone.h"

#include <algorithm>
#include <span>
#include <vector>

#include "engine/onnx/call_onnx_api.h"

namespace onnxmill {

absl::StatusOr<Clone> Clone::Of(const Model& original) {
  Clone clone;
  ABSL_ASSIGN_OR_RETURN(clone.model, CopyOf(original));
  const std::vector<Node*> ours = original.graph().NodesInOrder();
  const std::vector<Node*> theirs = clone.model.graph().NodesInOrder();
  if (ours.size() != theirs.size()) return Error(Reason::kInternal, "a copy has other nodes.");
  const auto pair_up = [&](std::span<Value* const> from, std::span<Value* const> to) {
    for (size_t i = 0; i < std::min(from.size(), to.size()); ++i) clone.values[from[i]] = to[i];
  };
  for (size_t i = 0; i < ours.size(); ++i) {
    clone.nodes[ours[i]] = theirs[i];
    pair_up(ours[i]->inputs(), theirs[i]->inputs());
    pair_up(ours[i]->outputs(), theirs[i]->outputs());
  }
  return clone;
}

}  // namespace onnxmill
