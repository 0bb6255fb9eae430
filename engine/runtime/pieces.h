// Cuts a model into pieces that each fit a memory budget.
//
// A piece is a run of the main graph's nodes. What follows from constants alone, such as a restored
// weight, is not part of that order: each piece that reads it computes it for itself.

#pragma once

#include <cstdint>
#include <functional>
#include <vector>

#include "engine/runtime/footprints.h"

namespace onnxmill {

struct Piece {
  std::vector<const Node*> nodes;
  std::vector<const Value*> initializers;
  std::vector<const Value*> inputs;     // The model's, and what earlier pieces made.
  std::vector<const Value*> outputs;    // The model's, and what later pieces read.
  std::vector<const Value*> last_read;  // Those of `inputs` that no later piece needs.
  uint64_t bytes = 0;
  uint64_t observed_bytes = 0;  // The observer's part of those.
  uint64_t bytes_of_a_run = 0;  // What each further sample adds that runs at the same time.
};

struct PieceCosts {
  uint64_t budget;
  // How many times over the runtime holds a weight.
  uint64_t weight_copies = 1;
  // What an observer keeps for a node until its piece is done.
  std::function<uint64_t(const Node&)> observer_bytes;
};

// A piece is over the budget only if it is a single node, which is then the last of its `nodes`.
std::vector<Piece> CutIntoPieces(const Model& model, const Footprints& footprints,
                                 const PieceCosts& costs);

}  // namespace onnxmill
