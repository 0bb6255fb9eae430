// Hands one piece of a model to ONNX Runtime.
//
// Its weights go in from memory, beside the graph. So the graph stays far from 2 GiB, and ONNX
// Runtime is given no path at all.

#pragma once

#include "absl/container/flat_hash_map.h"
#include "engine/runtime/pieces.h"

namespace onnxmill {

// The types of the values that earlier pieces made.
using CutTypes = absl::flat_hash_map<const Value*, onnx::TypeProto>;

// Makes the weights of subgraphs and of Constant nodes initializers of the main graph, which are
// the ones that can go in from memory.
void LiftWeights(Model& model);

absl::StatusOr<RuntimeSession> LoadPiece(const Model& model, const Piece& piece,
                                         const CutTypes& cut_types, SessionSettings settings);

}  // namespace onnxmill
