#include "passes/quantization/int8_job.h"

#include <algorithm>
#include <memory>
#include <utility>

#include "base/text.h"
#include "engine/rewrite/probes.h"
#include "passes/precision/precision.h"
#include "passes/quantization/placement.h"
#include "passes/versions/versions.h"

namespace onnxmill {
namespace {

absl::Status CheckModel(const Model& model, const Int8Recipe& recipe) {
  for (const Node& node : model.AllNodes()) {
    const bool rounds_an_activation = node.is("QuantizeLinear") &&
                                      node.optional_input(0) != nullptr &&
                                      !node.optional_input(0)->stored();
    if (!rounds_an_activation && !Has(node, kIsIntegerLayer)) continue;
    return Error(Reason::kCannotConvert, "the model is quantized already: it has ", node.Describe(),
                 ".\nStart from the float32 model.");
  }
  if (!model.training().empty()) {
    return Error(Reason::kCannotConvert,
                 "the model has training graphs, which need the float weights.\nPut extract first, "
                 "which drops them.");
  }
  if (model.opset() == 0 || model.opset() >= recipe.least_opset) return absl::OkStatus();
  return Error(Reason::kCannotConvert, "this takes opset ", recipe.least_opset,
               ", and the model has ", model.opset(),
               ".\nUse the chain: convert_opset(version=20), simplify, ", recipe.name);
}

void ReportLayers(std::span<const Int8Layer* const> layers, PassContext& context) {
  for (const Int8Layer* layer : layers) {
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

// The layers come first, and then the other arithmetic.
void ReportKept(const Model& model, const Analysis& analysis, const KeptNodes& kept,
                std::span<const Int8Layer* const> layers, std::span<const Node* const> operators,
                PassContext& context) {
  absl::flat_hash_set<const Node*> done(operators.begin(), operators.end());
  for (const Int8Layer* layer : layers) done.insert({layer->node, layer->bias_add});
  std::vector<KeptNode> others;
  for (const Node* node : model.graph().NodesInOrder()) {
    if (done.contains(node)) {
      if (node->is("Conv") || !Has(*node, kAppliesWeights)) {
        done.insert(CodedResultOf(*node)->producer());
      }
      continue;
    }
    const auto why = kept.find(node);
    if (why != kept.end() && Has(*node, kAppliesWeights)) {
      context.Note("layers_kept");
      context.NoteKept({node->Describe(), why->second});
    } else if (analysis.Of(node->optional_output(0)).type == DataType::kFloat &&
               !MovesValues(*node) && !node->is("Constant")) {
      const char* usual = Has(*node, kHasIntegerKernel)
                              ? "it does not lead from one integer Conv to another layer"
                              : "it has no integer kernel";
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

std::vector<OptionDescriptor> Int8Options(bool has_samples_anyway) {
  std::vector<OptionDescriptor> options = {
      {.key = "calibrate",
       .type = OptionType::kBool,
       .summary =
           "Move the outliers of activations into the weights, where that pays for one more Mul.",
       .default_value = "false",
       .needs_samples = true},
      {"full_range", OptionType::kBool,
       "Let weights reach 127, not 64. That is exact only on processors with VNNI, and on Arm.",
       "false"}};
  std::ranges::move(BudgetOptions(), std::back_inserter(options));
  for (OptionDescriptor& option : options) option.needs_samples &= !has_samples_anyway;
  options.insert(options.end(), {KeepOpOption(), KeepNodeOption()});
  return options;
}

// AVX2 adds two products in 16 bits, where 2 * 255 * 64 just fits.
int MaxCodeFor(const PassOptions& options) { return options.Bool("full_range") ? 127 : 64; }

absl::Status QuantizeLayers(Model& model, const Int8Recipe& recipe, PassContext& context) {
  ABSL_ASSIGN_OR_RETURN(const std::optional<Budget> budget, Budget::Of(context.options()));
  ABSL_RETURN_IF_ERROR(CheckModel(model, recipe));
  ABSL_RETURN_IF_ERROR(InlineFunctions(model, context));
  RaiseIrVersion(model, 4, context);
  const Analysis analysis = Analysis::OfModel(model, context.reader());
  ABSL_ASSIGN_OR_RETURN(KeptNodes kept, NodesToKeep(model, context.options()));
  ABSL_ASSIGN_OR_RETURN(std::vector<Layer> found,
                        FindLayers(model, analysis, recipe.objection, kept, context.spill()));
  if (found.empty() &&
      !Activations(model, analysis, {DataType::kFloat16, DataType::kBfloat16}).empty()) {
    return Error(
        Reason::kCannotConvert,
        "the model computes in 16 bits, and integer kernels give float32.\nPut to_float32 first.");
  }

  std::optional<Samples> samples;
  std::optional<Selection> calibration;
  if (recipe.settings.grids || recipe.settings.smooths || budget) {
    ABSL_ASSIGN_OR_RETURN(samples, SamplesToCalibrateOn(model, context));
    ABSL_ASSIGN_OR_RETURN(calibration, budget ? Budget::CalibrationPart(*samples) : samples->All());
    context.Note("calibration_samples", std::ssize(calibration->indices));
  }
  const ValueSet coded = recipe.coded(found, kept);
  ABSL_ASSIGN_OR_RETURN(const Study study, StudyLayers(model, std::move(found), coded, calibration,
                                                       recipe.settings, kept, context));
  std::vector<const Int8Layer*> layers;
  layers.reserve(study.layers.size());
  for (const Int8Layer& layer : study.layers) layers.push_back(&layer);
  recipe.prune(layers, kept);

  std::vector<const Node*> operators;
  const auto write = [&](std::span<const Int8Layer* const> chosen) -> absl::StatusOr<Model> {
    CloneMap clone;
    Model copy = model.Clone(&clone);
    Int8Writer writer(copy, clone, context.reader());
    ABSL_ASSIGN_OR_RETURN(operators, recipe.write(study, chosen, kept, writer, copy));
    return copy;
  };
  if (budget) ABSL_RETURN_IF_ERROR(budget->Spend(model, *samples, write, layers, kept, context));
  ABSL_ASSIGN_OR_RETURN(Model result, write(layers));

  ReportLayers(layers, context);
  context.Count("operators_in_integers", operators.size());
  ReportKept(model, analysis, kept, layers, operators, context);
  if (layers.empty()) {
    const std::vector<KeptNode>& reasons = context.outcome().kept;
    context.Warn(absl::StrCat("found no layer to quantize.",
                              context.counter("layers_kept") > 0
                                  ? absl::StrCat(" ", reasons.front().node,
                                                 " stays float, because ", reasons.front().why, ".")
                                  : ""));
  }
  if (!layers.empty() || result.tensor_bytes() != model.tensor_bytes()) model = std::move(result);
  NoteFloatWeights(model, context);
  return absl::OkStatus();
}

}  // namespace onnxmill
