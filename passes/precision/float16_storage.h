// Stores a float32 constant as float16, behind a Cast that restores it under its old name.

#pragma once

#include <string_view>

#include "absl/container/flat_hash_map.h"
#include "engine/edit/builder.h"
#include "engine/rewrite/rounded_tensors.h"
#include "passes/pass.h"
#include "passes/precision/precision.h"

namespace onnxmill {

// Whether a Cast that runtimes know can be added to `graph`. Counts the reason if not.
bool CanCastIn(const Graph& graph, PassContext& context);

class Float16Storage {
 public:
  Float16Storage(const Model& model, PassContext& context)
      : analysis_(model, context.reader()), rounded_(DataType::kFloat16, "compressed", context) {}

  // Names the stored value by `suffix`, and returns the Cast, which has no name yet. For
  // initializers, the Casts go to the top of their graph, in the order of these calls.
  Node& Store(const StorageCandidate& candidate, std::string_view suffix);

 private:
  Analysis analysis_;
  RoundedTensors rounded_;
  absl::flat_hash_map<const Graph*, Node*> first_nodes_;
};

}  // namespace onnxmill
