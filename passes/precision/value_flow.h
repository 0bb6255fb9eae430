// Follows values forwards through the nodes that pass them on.

#pragma once

#include <span>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/functional/function_ref.h"
#include "engine/analysis/analysis.h"

namespace onnxmill {

// Those of `values` that hold float32.
std::vector<const Value*> FloatsAmong(std::span<Value* const> values, const Analysis& analysis);

class ValueFlow {
 public:
  explicit ValueFlow(const Model& model);

  // The output of its node that a subgraph's output turns into, or null.
  const Value* Becomes(const Value& value) const;

  // Visits `first` and what it flows into, except what is in `seen`, and adds them to that.
  // `follows` says whether it goes on through a use. Uses as a size or an index are skipped.
  void Follow(
      const Value& first, ValueSet& seen, absl::FunctionRef<bool(const Use&)> follows,
      absl::FunctionRef<void(const Value&)> visit = [](const Value&) {}) const;

 private:
  absl::flat_hash_map<const Value*, const Value*> becomes_;
};

}  // namespace onnxmill
