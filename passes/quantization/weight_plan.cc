#include "passes/quantization/weight_plan.h"

#include <algorithm>
#include <map>
#include <memory>
#include <utility>

#include "engine/analysis/steering.h"
#include "passes/precision/precision.h"

namespace onnxmill {
namespace {

// The reason to leave a weight alone, or nothing.
std::string_view ObjectionToWeight(const PlannedWeight& weight, const Model& model,
                                   const KeptNodes& kept, const ValueSet& steering) {
  const auto any_layer = [&](auto test) { return std::ranges::any_of(weight.layers, test); };
  if (weight.value->is_overridable()) return "overridable";
  if (weight.value->is_shadowed()) return "shadowed";
  if (steering.contains(weight.value)) return "steering";
  if (weight.has_other_readers) return "other_readers";
  // ONNX Runtime would fuse such a node into integer arithmetic that nobody calibrated.
  const auto reads_quantized = [](const Layer& layer) {
    const Node* before = layer.node->inputs()[layer.operand == 0 ? 1 : 0]->producer();
    return !layer.is_table() && before != nullptr && before->is("DequantizeLinear");
  };
  if (any_layer(reads_quantized)) return "quantized_input";
  if (any_layer([&](const Layer& it) { return kept.contains(it.node); })) return "kept";
  if (std::max(weight.job.rows, weight.job.columns) > kMaxQuantizedSide) return "too_wide";
  // For the usual weights, an opset that is too old is an error that names the way out. The others
  // are not worth a failed job.
  const auto is_unusual = [&](const Layer& it) {
    return it.use != WeightUse::kFilters && !it.is_table() &&
           (it.use != WeightUse::kMatrix || it.operand != 1 || weight.tensor.rank() != 2);
  };
  return any_layer(is_unusual) && OpsetNeededFor(weight) > model.opset() ? "old_opset" : "";
}

// Why a tensor that is small, or that no layer takes as its weight, is left.
std::string_view WhyNoWeight(const Weight& weight) {
  if (!weight.tensor.is_big() || weight.tensor.rank() < 2) return "small_or_vector";
  const bool is_fused = std::ranges::any_of(
      weight.value->uses(), [](const Use& use) { return !IsDefaultDomain(use.node->domain()); });
  return is_fused ? "custom_operators" : "other_operators";
}

}  // namespace

bool SharedWeight::is_looked_up() const {
  return std::ranges::any_of(holders, [](const PlannedWeight& it) {
    return std::ranges::any_of(it.layers, &Layer::is_table);
  });
}

bool SharedWeight::scales_channels() const {
  return holders.front().form.scales_channels && job().layout == CodeLayout::kLines &&
         job().type == DataType::kFloat && !is_looked_up();
}

SharedWeight::Key SharedWeight::key() const {
  const QuantizeJob& it = job();
  return {it.matrix.get(), it.type,   it.rows,  it.groups_along_rows, it.group_size,    it.bits,
          it.symmetric,    it.layout, method(), it.has_byte_scales,   scales_channels()};
}

std::vector<LayerId> SharedWeight::layers() const {
  std::vector<LayerId> ids;
  for (const Weight& holder : holders) {
    std::ranges::transform(holder.layers, std::back_inserter(ids), &Layer::id);
  }
  return ids;
}

int64_t UntieKeptTables(Model& model, const KeptNodes& kept) {
  int64_t untied = 0;
  const auto is_kept = [&](const Layer& it) { return kept.contains(it.node); };
  for (Node* node : model.graph().NodesInOrder()) {
    if (!node->is("Gather") || !kept.contains(node)) continue;
    // Back through the Transposes and Identities that only this lookup needs.
    Node* first = node;
    Value* table = first->optional_input(0);
    while (table != nullptr && !table->stored() && table->uses().size() == 1 &&
           table->producer() != nullptr &&
           (table->producer()->is("Transpose") || table->producer()->is("Identity"))) {
      first = table->producer();
      table = first->optional_input(0);
    }
    const std::optional<Tensor> tensor = table != nullptr ? table->constant() : std::nullopt;
    if (!tensor || !tensor->is_big() || tensor->rank() != 2) continue;
    const Weight weight = WeightOf(*table, *tensor);
    const auto stays_float = [&](const Layer& it) { return is_kept(it) && !it.is_table(); };
    if (weight.has_other_readers || std::ranges::all_of(weight.layers, is_kept) ||
        std::ranges::any_of(weight.layers, stays_float)) {
      continue;
    }
    first->set_input(0,
                     &table->graph().AddConstant(absl::StrCat(table->name(), "_table"), *tensor));
    ++untied;
  }
  return untied;
}

Plan PlanWeights(const Model& model, std::span<const Weight> weights, const Form& form,
                 KeptNodes kept, const KeptNodes& wide, EditContext& context) {
  const ValueSet steering = FindSteeringValues(model);
  Plan plan = {.kept = std::move(kept)};
  for (const Weight& weight : weights) {
    if (weight.is_dequantized()) continue;
    if (weight.layers.empty() || !weight.tensor.is_big()) {
      NoteBytesLeft(WhyNoWeight(weight), weight.tensor, context);
      continue;
    }
    Form own = form;
    if (std::ranges::any_of(weight.layers,
                            [&](const Layer& it) { return wide.contains(it.node); })) {
      own.bits = 8;
    }
    const std::string_view why = ObjectionToWeight(InForm(weight, own), model, plan.kept, steering);
    if (!why.empty()) {
      NoteSkipped(why, weight.tensor, context);
      continue;
    }
    for (const Layer& layer : weight.layers) plan.forms[layer.id()] = own;
  }
  return plan;
}

void PlanTables(const Model& model, std::span<const Weight> weights, Tables tables, Plan& plan,
                const EditContext& context) {
  EditContext unreported(context.execution(), context.spill());
  const Plan all = PlanWeights(model, weights, {}, plan.kept, {}, unreported);
  for (const Weight& weight : weights) {
    const auto is_planned = [&](const Layer& it) { return plan.FormOf(it) != nullptr; };
    if (tables == Tables::kTied && std::ranges::none_of(weight.layers, is_planned)) continue;
    for (const Layer& layer : weight.layers) {
      const Form* form = layer.is_table() ? all.FormOf(layer) : nullptr;
      if (form != nullptr) plan.forms[layer.id()] = *form;
    }
  }
}

std::vector<SharedWeight> StoredWeightsOf(std::span<const Weight> weights, const Plan& plan) {
  const auto form_of = [&](const Layer& layer) { return plan.FormOf(layer); };
  std::map<SharedWeight::Key, size_t> places;
  std::vector<SharedWeight> stored;
  for (Weight weight : weights) {
    if (!std::ranges::all_of(weight.layers, form_of)) continue;
    // A layer that rounds its input has codes of its own.
    std::erase_if(weight.layers,
                  [&](const Layer& it) { return form_of(it)->input != Form::Input::kFloat; });
    if (weight.layers.empty()) continue;
    const Form& form = *form_of(weight.layers.front());
    SharedWeight alone = {{InForm(std::move(weight), form)}};
    const auto [place, is_new] = places.try_emplace(alone.key(), stored.size());
    (is_new ? stored.emplace_back() : stored[place->second])
        .holders.push_back(std::move(alone.holders.front()));
  }
  return stored;
}

void NoteLossOf(const SharedWeight& weight, std::optional<double> harm, EditContext& context) {
  const QuantizeJob& job = weight.job();
  context.NoteRounding(job.bits == 4 ? Rounding::kInt4 : Rounding::kInt8);
  const auto meter = std::make_shared<LossMeter>(weight.holders.front().value->name(),
                                                 job.rows * job.columns, Width{job.bits, harm});
  meter->Add(weight.matrix->loss, meter->elements());
  context.NoteLoss(meter);
}

}  // namespace onnxmill
