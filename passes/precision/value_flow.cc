#include "passes/precision/value_flow.h"

#include <algorithm>
#include <iterator>

#include "engine/operators/traits.h"

namespace onnxmill {

std::vector<const Value*> FloatsAmong(std::span<Value* const> values, const Analysis& analysis) {
  std::vector<const Value*> floats;
  std::ranges::copy_if(values, std::back_inserter(floats), [&](const Value* value) {
    return analysis.Of(value).Holds(DataType::kFloat);
  });
  return floats;
}

ValueFlow::ValueFlow(const Model& model) {
  for (const Graph* graph : model.AllGraphs()) {
    if (graph->parent() == nullptr) continue;
    // A body returns what only it reads first.
    const std::vector<Value*> returned = graph->outputs();
    const std::span<Value* const> outputs = graph->parent()->outputs();
    for (size_t back = 1; back <= std::min(returned.size(), outputs.size()); ++back) {
      becomes_[returned[returned.size() - back]] = outputs[outputs.size() - back];
    }
  }
}

const Value* ValueFlow::Becomes(const Value& value) const {
  const auto found = becomes_.find(&value);
  return found == becomes_.end() ? nullptr : found->second;
}

void ValueFlow::Follow(const Value& first, ValueSet& seen,
                       absl::FunctionRef<bool(const Use&)> follows,
                       absl::FunctionRef<void(const Value&)> visit) const {
  for (std::vector<const Value*> pending = {&first}; !pending.empty();) {
    const Value* value = pending.back();
    pending.pop_back();
    if (value == nullptr || !seen.insert(value).second) continue;
    visit(*value);
    pending.push_back(Becomes(*value));
    for (const Use& use : value->uses()) {
      const bool is_data = !MovesValues(*use.node) || TraitsOf(*use.node).moved.contains(use.index);
      if (is_data && follows(use)) {
        std::ranges::copy(use.node->outputs(), std::back_inserter(pending));
      }
    }
  }
}

}  // namespace onnxmill
