// How much memory a model's values take while ONNX Runtime runs it.

#pragma once

#include <cstdint>

#include "absl/container/flat_hash_map.h"
#include "engine/ir/model.h"
#include "engine/runtime/session.h"

namespace onnxmill {

struct Footprints {
  absl::flat_hash_map<const Value*, uint64_t> bytes;
  // The types, without shapes, of the values that are known not to be tensors.
  absl::flat_hash_map<const Value*, onnx::TypeProto> containers;

  // Of the nodes that multiply matrices, where their sizes are known.
  absl::flat_hash_map<const Node*, uint64_t> multiply_adds;

  // What a node holds while it runs, beside its inputs and outputs.
  absl::flat_hash_map<const Node*, uint64_t> working;

  // Takes the larger of each size.
  void Include(Footprints other);

  uint64_t WorkingOf(const Node& node) const {
    const auto found = working.find(&node);
    return found == working.end() ? 0 : found->second;
  }
  uint64_t Of(const Value* value) const {
    const auto found = bytes.find(value);
    return found == bytes.end() ? 0 : found->second;
  }
};

// For inputs of the sizes of `feeds`. A size that depends on the data is guessed from the node's
// inputs. Guesses compound, so none is more than a small share of `budget`: they may cut a model
// into pieces, and should not have it refused.
absl::StatusOr<Footprints> EstimateFootprints(const Model& model, const Feeds& feeds,
                                              uint64_t budget);

}  // namespace onnxmill
