#include "engine/rewrite/probes.h"

#include <algorithm>
#include <utility>

#include "engine/analysis/steering.h"
#include "engine/edit/builder.h"
#include "engine/operators/traits.h"
#include "engine/rewrite/inlining.h"
#include "engine/rewrite/retype.h"

namespace onnxmill {
namespace {

ProbedValue DescribeProbe(const Value& value, const Analysis& analysis, const ValueSet& steering) {
  ProbedValue probed = {.name = value.name(),
                        .type = analysis.Of(&value).type.value_or(DataType::kFloat)};
  const Node* node = value.producer();
  if (node == nullptr) return probed;
  // A pair of QuantizeLinear and DequantizeLinear goes with the node before it.
  while (Has(*node, kMarksQuantization) && node->optional_input(0) != nullptr &&
         node->optional_input(0)->producer() != nullptr) {
    node = node->optional_input(0)->producer();
  }
  probed.node = node->name().empty() ? value.name() : node->name();
  probed.op_type = node->op_type();
  probed.description = node->Describe();
  probed.is_rounded = !MovesValues(*node) && !steering.contains(&value);
  return probed;
}

// Each goes between a value and the node that made it, or else at the top of the value's graph.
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

absl::StatusOr<ProbedModel> Probe(
    Model model, absl::FunctionRef<std::vector<Value*>(const Model&, const Analysis&)> choose,
    Spill& spill) {
  const Execution execution;
  EditContext unreported(execution, spill);
  model.RemoveTraining();
  ABSL_RETURN_IF_ERROR(InlineCalls(model, unreported));
  Analysis analysis = Analysis::OfModel(model, unreported.reader());
  const std::vector<Value*> values = choose(model, analysis);
  const ValueSet steering = FindSteeringValues(model);
  std::vector<ProbedValue> probed;
  probed.reserve(values.size());
  for (const Value* value : values) probed.push_back(DescribeProbe(*value, analysis, steering));
  AddProbes(values, analysis);
  WidenToRun(model, analysis, unreported);
  ABSL_RETURN_IF_ERROR(unreported.reader().status());
  return ProbedModel{std::move(model), std::move(probed)};
}

}  // namespace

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

absl::StatusOr<ProbedModel> WithProbes(const Model& model, std::initializer_list<DataType> types,
                                       Spill& spill) {
  const auto choose = [&](const Model& copy, const Analysis& analysis) {
    return Activations(copy, analysis, types);
  };
  return Probe(model.Clone(), choose, spill);
}

absl::StatusOr<ProbedModel> WithProbes(const Model& model, std::span<const Value* const> values,
                                       Spill& spill) {
  CloneMap clone;
  Model copy = model.Clone(&clone);
  std::vector<Value*> chosen;
  for (const Value* value : values) chosen.push_back(clone[value]);
  return Probe(std::move(copy), [&](auto&&...) { return chosen; }, spill);
}

}  // namespace onnxmill
