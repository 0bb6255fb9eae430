#include "passes/quantization/int8_pass.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "absl/strings/str_format.h"
#include "base/text.h"
#include "engine/rewrite/probes.h"
#include "passes/precision/precision.h"
#include "passes/quantization/delicate_layers.h"
#include "passes/quantization/int8_report.h"
#include "passes/quantization/static_forms.h"
#include "passes/versions/versions.h"

namespace onnxmill {
namespace {

absl::Status CheckForInt8(const Model& model, bool is_static) {
  // Each pass takes what the other has left, but not its own result.
  for (const Node& node : model.AllNodes()) {
    const bool has_this_form = is_static ? node.is("QuantizeLinear") &&
                                               node.optional_input(0) != nullptr &&
                                               !node.optional_input(0)->stored()
                                         : node.op_type().starts_with("DynamicQuantize");
    if (!has_this_form) continue;
    return Error(Reason::kCannotConvert, "the model is quantized already: it has ", node.Describe(),
                 ".\nStart from the float32 model.");
  }
  if (!model.training().empty()) {
    return Error(Reason::kCannotConvert,
                 "the model has training graphs, which need the float weights.\nPut extract first, "
                 "which drops them.");
  }
  const int64_t least_opset = is_static ? 13 : 11;
  if (model.opset() == 0 || model.opset() >= least_opset) return absl::OkStatus();
  return Error(Reason::kCannotConvert, "this takes opset ", least_opset, ", and the model has ",
               model.opset(), ".\nUse the chain: convert_opset(version=20), simplify, ",
               is_static ? "quantize_static" : "quantize_dynamic");
}

void KeepForItsNoise(const IntegerLayer& layer, std::string_view measure, Plan& plan) {
  plan.kept.emplace(layer.node,
                    absl::StrFormat("8 bits would add %.2g%% of noise to its result, %s",
                                    100 * std::sqrt(layer.noise), measure));
}

// A float layer among static ones costs two changes of layout, and on ordinary layers keeping one
// gained no accuracy. So only one that adds over 10% of noise stays, and a large one has to add
// more.
void KeepWhatLosesMoreThanItGains(std::span<const IntegerLayer> layers, Plan& plan) {
  constexpr double kTolerableNoise = 0.01;
  constexpr double kNoiseForAllWork = 0.5;
  double work = 0;
  for (const IntegerLayer& layer : layers) work += layer.work;
  for (const IntegerLayer& layer : layers) {
    if (layer.noise <= kTolerableNoise + (kNoiseForAllWork * layer.work / work)) continue;
    KeepForItsNoise(layer, "for little gain", plan);
  }
}

// Gives embedding tables 8 bits, with a scale for each row.
void PlanTables(const Quantizer& quantizer, Plan& plan, const PassContext& context) {
  PassContext unreported = context.Aside();
  for (const auto& [layer, form] :
       PlanWeights(quantizer.model(), quantizer.weights(), {}, plan.kept, {}, unreported).forms) {
    if (layer.first->is("Gather")) plan.forms[layer] = form;
  }
}

// Leaves the noisiest layers in float. Only if no number of them will do, it leaves the tables too.
absl::Status KeepForTheLimit(Quantizer& quantizer, Plan& plan, const Samples& held_out,
                             PassContext& context) {
  std::vector<const IntegerLayer*> ranked;
  for (const IntegerLayer& layer : quantizer.calibration().layers) {
    if (plan.FormOf(layer) != nullptr) ranked.push_back(&layer);
  }
  std::ranges::stable_sort(ranked, std::greater(), &IntegerLayer::noise);
  const size_t tables = StoredWeightsOf(quantizer.weights(), plan).size();
  if (ranked.empty() && tables == 0) return absl::OkStatus();
  const auto keeping = [&](size_t count) {
    Plan edited = plan;
    for (const IntegerLayer* it : std::span(ranked).first(count)) {
      KeepForItsNoise(*it, "past the limit", edited);
    }
    return edited;
  };
  ABSL_ASSIGN_OR_RETURN(AccuracyLimit limit,
                        AccuracyLimit::Of(quantizer.model(), held_out, Rounding::kInt8, context));
  // With every layer in float, only a table that no layer shares leaves something to gain.
  const bool has_own_table = !StoredWeightsOf(quantizer.weights(), keeping(ranked.size())).empty();
  const auto passes = [&](size_t count) { return limit.IsMetBy(quantizer.Try(keeping(count))); };
  ABSL_ASSIGN_OR_RETURN(std::optional<size_t> count,
                        LeastThatPasses(ranked.size() + (has_own_table ? 1 : 0), passes));
  if (!count && ranked.empty()) {
    return limit.Refusal(
        absl::StrCat("with no layer to quantize and ", Plural(tables, "table"), " in 8 bits"),
        "Loosen the limit, or use quantize_weights or compress_weights with it.");
  }
  if (!count && tables > 0) {
    absl::erase_if(plan.forms,
                   [](const auto& it) { return it.second.input == Form::Input::kFloat; });
    context.Note("tables_kept_for_the_limit", static_cast<int64_t>(tables));
    ABSL_ASSIGN_OR_RETURN(count, LeastThatPasses(ranked.size(), passes));
  }
  if (!count) {
    return limit.Refusal(
        absl::StrCat("with ", ranked.size() - 1, " of ", Plural(ranked.size(), "layer"),
                     " in float"),
        "Loosen the limit, try calibrate or keep_node, or use to_float16 or quantize_weights.");
  }
  plan = keeping(*count);
  context.Note("kept_for_the_limit", static_cast<int64_t>(*count));
  return absl::OkStatus();
}

}  // namespace

std::vector<OptionDescriptor> WithInt8Options(std::vector<OptionDescriptor> options,
                                              bool has_samples_anyway) {
  options.insert(
      options.end(),
      {{.key = "calibrate",
        .type = OptionType::kBool,
        .summary =
            "Move the outliers of activations into the weights, where that pays for one more Mul.",
        .default_value = "false",
        .needs_samples = !has_samples_anyway},
       {"full_range", OptionType::kBool,
        "Let weights reach 127, not 64. That is exact only on processors with VNNI, and on Arm.",
        "false"},
       KeepOpOption(),
       KeepNodeOption()});
  return WithLimitOptions(std::move(options), has_samples_anyway);
}

absl::Status QuantizeLayers(Model& model, Form form, PassContext& context) {
  const PassOptions& options = context.options();
  const bool is_static = form.input == Form::Input::kStatic;
  form.smooths = options.Bool("calibrate");
  // AVX2 adds two products in 16 bits, where 2 * 255 * 64 just fits.
  if (!options.Bool("full_range") && form.format != Form::Format::kTensorRt) form.max_code = 64;
  ABSL_RETURN_IF_ERROR(CheckForInt8(model, is_static));
  ABSL_RETURN_IF_ERROR(InlineFunctions(model, context));
  RaiseIrVersion(model, 4, context);

  const Analysis analysis = Analysis::OfModel(model, context.reader());
  Quantizer quantizer(model, context);
  Plan plan;
  ABSL_ASSIGN_OR_RETURN(plan.kept, NodesToKeep(model, options));
  KeepDelicateLayers(model, plan.kept);
  ABSL_ASSIGN_OR_RETURN(
      std::vector<IntegerLayer> layers,
      FindIntegerLayers(model, analysis, quantizer.weights(), form, plan.kept, context.spill()));
  if (layers.empty() &&
      !Activations(model, analysis, {DataType::kFloat16, DataType::kBfloat16}).empty()) {
    return Error(
        Reason::kCannotConvert,
        "the model computes in 16 bits, and integer kernels give float32.\nPut to_float32 first.");
  }
  std::optional<SplitSamples> samples;
  if (is_static || form.smooths || HasLimit(options)) {
    ABSL_ASSIGN_OR_RETURN(samples, ReadSamples(model, /*takes_ranges=*/true, context));
  }
  const ValueSet coded = is_static ? ValuesToRound(model, form, layers, plan.kept) : ValueSet();
  ABSL_ASSIGN_OR_RETURN(
      Calibration calibration,
      CalibrateLayers(model, std::move(layers), form, coded,
                      samples ? &samples->calibration : nullptr, plan.kept, context));
  for (const IntegerLayer& layer : calibration.layers) plan.forms[layer.id()] = form;
  if (is_static) KeepWhatLosesMoreThanItGains(calibration.layers, plan);
  if (!is_static) PlanTables(quantizer, plan, context);
  quantizer.UseCalibration(std::move(calibration));
  if (HasLimit(options)) {
    ABSL_RETURN_IF_ERROR(KeepForTheLimit(quantizer, plan, *samples->held_out, context));
  }

  ABSL_ASSIGN_OR_RETURN(QuantizedModel result, quantizer.Apply(plan));
  ReportInt8(model, analysis, plan.kept, result, context);
  if (context.outcome().rounding != Rounding::kNone) model = std::move(result.model);
  return absl::OkStatus();
}

}  // namespace onnxmill
