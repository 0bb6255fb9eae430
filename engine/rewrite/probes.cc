#include "engine/rewrite/probes.h"

#include <algorithm>

#include "engine/rewrite/builder.h"
#include "engine/rewrite/retype.h"

namespace onnxmill {

std::vector<Value*> Activations(const Model& model, const Analysis& analysis,
                                std::initializer_list<DataType> types) {
  std::vector<Value*> values;
  for (const Node* node : model.graph().NodesInOrder()) {
    if (node->is("Constant")) continue;
    std::ranges::copy_if(node->outputs(), std::back_inserter(values), [&](const Value* output) {
      return std::ranges::count(types, analysis.Of(output).type) > 0 && output->is_used();
    });
  }
  return values;
}

void AddProbes(std::span<Value* const> values, Analysis& analysis) {
  for (int64_t id = 0; Value* value : values) {
    const std::string probe = absl::StrCat(kProbeDomain, ".", kProbeOperator);
    Builder builder = Builder::After(analysis, *value, value->graph().first_node());
    if (value->producer() == nullptr) {
      value->Interpose([&] { return builder.Op(probe, {value}, {{"id", id++}}); });
      continue;
    }
    Value& unseen = value->graph().NewValue(value->name());
    analysis.Set(unseen, analysis.Of(value));
    value->producer()->set_output(value->output_index(), &unseen);
    builder.Define(*value, probe, {&unseen}, {{"id", id++}});
  }
}

void WidenToRun(Model& model, Analysis& analysis, EditContext& context) {
  for (const DataType half : {DataType::kFloat16, DataType::kBfloat16}) {
    if (Activations(model, analysis, {half}).empty()) continue;
    TypeChange change = {.from = half, .to = DataType::kFloat};
    for (const Value* input : model.graph().inputs()) change.kept_interface.insert(input);
    Retype(model, analysis, std::move(change), context);
  }
}

}  // namespace onnxmill
