#include "engine/rewrite/probes.h"

#include <algorithm>

#include "engine/rewrite/builder.h"

namespace onnxmill {

std::vector<Value*> Activations(const Model& model, const Analysis& analysis, DataType type) {
  std::vector<Value*> values;
  for (const Node* node : model.graph().NodesInOrder()) {
    if (node->is("Constant")) continue;
    std::ranges::copy_if(node->outputs(), std::back_inserter(values), [&](const Value* output) {
      return analysis.Of(output).type == type && output->is_used();
    });
  }
  return values;
}

void AddProbes(std::span<Value* const> values, Analysis& analysis, size_t first_id) {
  for (auto id = static_cast<int64_t>(first_id); Value* value : values) {
    Builder builder = Builder::After(analysis, *value, nullptr);
    Value& unseen = value->graph().NewValue(value->name());
    analysis.Set(unseen, analysis.Of(value));
    value->producer()->set_output(value->output_index(), &unseen);
    builder.Define(*value, absl::StrCat(kProbeDomain, ".", kProbeOperator), {&unseen},
                   {{"id", id++}});
  }
}

}  // namespace onnxmill
