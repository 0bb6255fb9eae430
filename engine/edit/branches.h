// An If whose condition is known.

#pragma once

#include <vector>

#include "engine/edit/builder.h"

namespace onnxmill {

// The branch that the builder's If takes on every run, if that can stand in its place; else null.
Graph* TakenBranch(const NodeBuilder& choice);

struct InlinedBranch {
  std::vector<Node*> moved;
  std::vector<Node*> links;  // As ForwardAll returns them.
};

// Puts that branch in the place of the If. Names may clash afterwards.
InlinedBranch InlineBranch(NodeBuilder& choice, Graph& branch);

}  // namespace onnxmill
