#include "passes/quantization/quantizer.h"

#include <algorithm>
#include <set>
#include <utility>

#include "engine/rewrite/runtime_traps.h"
#include "passes/quantization/dynamic_forms.h"
#include "passes/quantization/guided_weights.h"
#include "passes/quantization/static_forms.h"
#include "passes/versions/versions.h"

namespace onnxmill {
namespace {

PlannedWeight InClone(PlannedWeight weight, const CloneMap& clone) {
  weight.value = clone[weight.value];
  for (Layer& layer : weight.layers) layer.node = clone[layer.node];
  for (Node*& relay : weight.relays) relay = clone[relay];
  std::erase_if(weight.relays, [](const Node* it) { return it->is_removed(); });
  return weight;
}

// Removes from `weights` each table that can read the codes of the head that shares it.
size_t TieTables(IntegerLayers layers, std::vector<SharedWeight>& weights, Int8Writer& writer) {
  absl::flat_hash_map<const Value*, const IntegerLayer*> heads;
  for (const IntegerLayer* it : layers) {
    // Factors would cost the table's quiet columns their digits.
    if (it->use == WeightUse::kMatrix && it->reads_rows && it->weight.factors.empty() &&
        it->form.format != Form::Format::kTensorRt) {
      heads.emplace(it->stored, it);
    }
  }
  return std::erase_if(weights, [&](const SharedWeight& it) {
    const Weight& table = it.holders.front();
    const auto looks_up_rows = [](const Layer& layer) {
      return layer.is_table() && layer.reads_rows;
    };
    const bool is_tied = it.holders.size() == 1 && heads.contains(table.value) &&
                         std::ranges::all_of(table.layers, looks_up_rows);
    if (is_tied) writer.Tie(*heads[table.value], table);
    return is_tied;
  });
}

}  // namespace

absl::Status Quantizer::RoundAhead(std::span<const Plan> plans) {
  std::map<Form::Method, std::vector<SharedWeight>> new_ones;
  std::set<SharedWeight::Key> seen;
  for (const Plan& plan : plans) {
    for (const SharedWeight& it : StoredWeightsOf(weights_, plan)) {
      if (!matrices_.contains(it.key()) && seen.insert(it.key()).second) {
        new_ones[it.method()].push_back(it);
      }
    }
  }
  for (const auto& [method, some] : new_ones) {
    std::vector<QuantizeJob> jobs(some.size());
    std::ranges::transform(some, jobs.begin(), &SharedWeight::job);
    ABSL_ASSIGN_OR_RETURN(auto matrices, method == Form::Method::kNearest
                                             ? QuantizeMatrices(std::move(jobs), context_.spill(),
                                                                context_.execution())
                                             : RoundOnSamples(model_, some, *samples_, context_));
    for (size_t i = 0; i < some.size(); ++i) matrices_[some[i].key()] = std::move(matrices[i]);
  }
  return absl::OkStatus();
}

absl::StatusOr<std::vector<SharedWeight>> Quantizer::Round(const Plan& plan) {
  ABSL_RETURN_IF_ERROR(RoundAhead({&plan, 1}));
  std::vector<SharedWeight> weights = StoredWeightsOf(weights_, plan);
  for (SharedWeight& weight : weights) weight.matrix = matrices_.at(weight.key());
  return weights;
}

absl::StatusOr<QuantizedModel> Quantizer::Apply(const Plan& plan) {
  QuantizedModel result;
  ABSL_ASSIGN_OR_RETURN(result.weights, Round(plan));
  ABSL_RETURN_IF_ERROR(Write(plan, result, context_));
  return result;
}

absl::StatusOr<Model> Quantizer::Try(const Plan& plan,
                                     std::optional<std::vector<SharedWeight>> weights) {
  QuantizedModel result;
  ABSL_ASSIGN_OR_RETURN(result.weights, weights ? *std::move(weights) : Round(plan));
  PassContext unreported = context_.Aside();
  ABSL_RETURN_IF_ERROR(Write(plan, result, unreported));
  // The job does this last, and a try has to run as the result will.
  ABSL_ASSIGN_OR_RETURN(const Traps traps, FindTraps(result.model, unreported.reader()));
  if (!traps.empty()) ABSL_RETURN_IF_ERROR(AvoidTraps(result.model, traps, unreported));
  ABSL_RETURN_IF_ERROR(unreported.reader().status());
  return std::move(result.model);
}

absl::Status Quantizer::Write(const Plan& plan, QuantizedModel& result,
                              EditContext& context) const {
  CloneMap clone;
  Model& copy = result.model = model_.Clone(&clone);
  std::vector<const IntegerLayer*> for_runtime;
  std::vector<const IntegerLayer*> for_tensorrt;
  std::vector<const IntegerLayer*> dynamic;
  for (const IntegerLayer& layer : calibration_.layers) {
    const Form* form = plan.FormOf(layer);
    if (form == nullptr || !layer.Has(*form)) continue;
    result.layers.push_back(&layer);
    auto& pairs = form->format == Form::Format::kTensorRt ? for_tensorrt : for_runtime;
    (form->input == Form::Input::kDynamic ? dynamic : pairs).push_back(&layer);
  }
  Int8Writer writer(copy, clone, context.reader());
  result.tied_tables = TieTables(result.layers, result.weights, writer);
  if (!for_runtime.empty()) {
    result.operators = WriteForOnnxRuntime(model_, calibration_, for_runtime, plan.kept, writer);
  }
  WriteForTensorRt(calibration_, for_tensorrt, writer);
  ABSL_RETURN_IF_ERROR(WriteDynamic(dynamic, writer, context.spill()));
  writer.Finish();

  for (const SharedWeight& weight : result.weights) {
    if (!weight.matrix) continue;
    const bool is_int4 = weight.job().bits == 4 && weight.job().layout == CodeLayout::kPlain;
    RaiseIrVersion(copy, is_int4 ? InfoOf(DataType::kInt4).ir_version : 4, context);
    for (const PlannedWeight& holder : weight.holders) {
      StoreQuantized(InClone(holder, clone), *weight.matrix, writer.analysis());
    }
  }
  return absl::OkStatus();
}

}  // namespace onnxmill
