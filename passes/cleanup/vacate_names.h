#pragma once

#include <string>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "engine/operators/operands.h"
#include "passes/pass.h"

namespace onnxmill {

// Frees names for the main graph's inputs and outputs, by giving a suffix to any other value that
// has one. Nobody outside sees the names of those.
inline void VacateNames(Model& model, const absl::flat_hash_set<std::string>& names,
                        const ValueSet& signature, PassContext& context) {
  for (const std::string& name : names) model.TakeValueName(name);
  std::vector<std::pair<Value*, std::string>> renames;
  for (const Graph* graph : model.EveryGraph()) {
    if (graph->function() != nullptr) continue;
    for (Value* value : graph->values()) {
      if (signature.contains(value) || (graph->parent() != nullptr && value->has_fixed_name()) ||
          !names.contains(value->name())) {
        continue;
      }
      renames.emplace_back(value, model.FreshValueName(value->name()));
    }
  }
  model.RenameValues(renames);
  context.Count("inner_values_renamed", renames.size());
}

}  // namespace onnxmill
