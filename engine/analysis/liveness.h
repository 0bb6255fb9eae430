// What keeps a value in a model.

#pragma once

#include <vector>

#include "absl/container/flat_hash_map.h"
#include "engine/ir/model.h"

namespace onnxmill {

// It stays true while nodes and values are added and removed.
class Liveness {
 public:
  explicit Liveness(const Model& model);

  // Whether removing its definition would break the model: a node reads it, a graph returns it, a
  // training step updates it, it hides another value, or it is a parameter in the quantization
  // annotation of a value that is still there. Takes null.
  bool IsNeeded(const Value* value) const;
  // Whether something other than a node refers to it by name, so that no other value can stand in.
  bool IsPinned(const Value& value) const { return value.is_output() || pinned_.contains(&value); }
  bool HasOneReader(const Value& value) const {
    return value.uses().size() == 1 && !IsPinned(value);
  }

 private:
  ValueSet pinned_;
  absl::flat_hash_map<const Value*, std::vector<const Value*>> annotated_;  // By parameter.
};

// Removes the annotations of values that are neither computed nor read. Returns how many.
int64_t RemoveDeadAnnotations(Graph& graph);

// What a node reads, itself and in its subgraphs.
std::vector<Value*> ReadBy(const Node& node);

}  // namespace onnxmill
