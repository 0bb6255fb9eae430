#pragma once

#include "absl/container/flat_hash_map.h"
#include "engine/ir/model.h"

namespace onnxmill {

// A copy of a model that knows which of its parts stands for which. It shares the payloads.
struct Clone {
  static absl::StatusOr<Clone> Of(const Model& original);

  // These take null, a node of the main graph or a subgraph, and what such a node reads or makes.
  Value* operator[](const Value* value) const {
    return value != nullptr ? values.at(value) : nullptr;
  }
  Node* operator[](const Node* node) const { return node != nullptr ? nodes.at(node) : nullptr; }

  Model model;
  absl::flat_hash_map<const Value*, Value*> values;
  absl::flat_hash_map<const Node*, Node*> nodes;
};

}  // namespace onnxmill
