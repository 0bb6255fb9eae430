#include "passes/quantization/int8_report.h"

#include <memory>
#include <utility>

#include "passes/precision/precision.h"
#include "passes/quantization/placement.h"

namespace onnxmill {
namespace {

// Whether an earlier pass has quantized the node, or has added it for that.
bool IsQuantizedAlready(const Node& node) {
  const Value* input = node.optional_input(0);
  const Node* before = input != nullptr ? input->producer() : nullptr;
  const Node* after = OnlyReaderOf(node.optional_output(0));
  return ComputesInIntegers(node) || node.is("DequantizeLinear") ||
         (before != nullptr && before->is("DequantizeLinear") && after != nullptr &&
          after->is("QuantizeLinear"));
}

// The layers come first, and then the other arithmetic.
void ReportKept(const Model& model, const Analysis& analysis, const KeptNodes& kept,
                IntegerLayers layers, std::span<const Node* const> operators,
                PassContext& context) {
  absl::flat_hash_set<const Node*> done(operators.begin(), operators.end());
  for (const IntegerLayer* layer : layers) done.insert({layer->node, layer->bias_add});
  const bool has_convs = std::ranges::count(layers, WeightUse::kFilters, &IntegerLayer::use) > 0;
  std::vector<KeptNode> others;
  for (const Node* node : model.graph().NodesInOrder()) {
    if (done.contains(node)) {
      if (node->is("Conv") || !Has(*node, kAppliesWeights)) {
        done.insert(CodedResultOf(*node)->producer());
      }
      continue;
    }
    if (IsQuantizedAlready(*node)) continue;
    const auto why = kept.find(node);
    if (why != kept.end() && Has(*node, kAppliesWeights)) {
      context.Note("layers_kept");
      context.NoteKept({node->Describe(), why->second});
    } else if (analysis.Of(node->optional_output(0)).type == DataType::kFloat &&
               !MovesValues(*node) && !node->is("Constant")) {
      const char* usual = has_convs && Has(*node, kHasIntegerKernel)
                              ? "it does not lead from one integer Conv to another layer"
                              : "it is no layer, and gains nothing in integers here";
      others.push_back({node->Describe(), why != kept.end() ? why->second : usual});
    }
  }
  for (KeptNode& other : others) context.NoteKept(std::move(other));
}

void NoteFloatWeights(const Model& model, PassContext& context) {
  for (const Graph* graph : model.AllGraphs()) {
    for (const Value* value : graph->values()) {
      const std::optional<Tensor> tensor = value->stored();
      if (!tensor || !tensor->is_big() || tensor->rank() < 2) continue;
      NoteBytesLeft(value->is_overridable() ? "overridable" : "float_readers", *tensor, context);
    }
  }
}

}  // namespace

void ReportIntegerLayers(IntegerLayers layers, PassContext& context) {
  for (const IntegerLayer* layer : layers) {
    context.Count("layers_quantized");
    context.NoteRounding(Rounding::kInt8);
    if (!layer->weight.factors.empty()) context.Note("layers_smoothed");
    const auto meter = std::make_shared<LossMeter>(layer->stored->name(),
                                                   layer->weight.rows * layer->weight.columns);
    meter->Add({layer->effect.weight_signal, layer->effect.weight_noise, layer->effect.max_error},
               meter->elements());
    context.NoteLoss(meter);
  }
}

void ReportInt8(const Model& model, const Analysis& analysis, const KeptNodes& kept,
                const QuantizedModel& result, PassContext& context) {
  ReportIntegerLayers(result.layers, context);
  context.Count("tables_tied", result.tied_tables);
  context.Count("operators_in_integers", result.operators.size());
  for (const SharedWeight& table : result.weights) {
    if (!table.matrix) continue;
    context.Count("tables_quantized", table.holders.size());
    NoteLossOf(table, std::nullopt, context);
  }
  ReportKept(model, analysis, kept, result.layers, result.operators, context);
  NoteFloatWeights(result.model, context);
  if (!result.layers.empty()) return;
  std::string warning = "found no layer to quantize.";
  if (context.counter("layers_kept") > 0) {
    const KeptNode& first = context.outcome().kept.front();
    absl::StrAppend(&warning, " ", first.node, " stays float, because ", first.why, ".");
  }
  context.Warn(std::move(warning));
}

}  // namespace onnxmill
