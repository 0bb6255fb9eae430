#include "passes/quantization/int8_pass.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "absl/strings/str_format.h"
#include "base/text.h"
#include "engine/rewrite/probes.h"
#include "passes/precision/precision.h"
#include "passes/quantization/delicate_layers.h"
#include "passes/quantization/hidden_layers.h"
#include "passes/quantization/int8_report.h"
#include "passes/quantization/layer_search.h"
#include "passes/quantization/static_forms.h"
#include "passes/versions/versions.h"

namespace onnxmill {
namespace {

absl::Status CheckForInt8(const Model& model, const Form& form) {
  const bool is_static = form.input == Form::Input::kStatic;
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
  const int64_t least_opset = LeastOpsetFor(form);
  if (model.opset() == 0 || model.opset() >= least_opset) return absl::OkStatus();
  return Error(Reason::kCannotConvert, "this takes opset ", least_opset, ", and the model has ",
               model.opset(), ".\nUse the chain: convert_opset(version=20), simplify, ",
               is_static ? "quantize_static" : "quantize_dynamic");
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
    plan.kept.emplace(
        layer.node,
        absl::StrFormat("8 bits would add %.2g%% of noise to its result, for little gain",
                        100 * std::sqrt(layer.noise)));
  }
}

// Leaves in float what does the most harm for the time that it saves.
absl::Status KeepForTheLimit(Quantizer& quantizer, Plan& plan, const SplitSamples& samples,
                             PassContext& context) {
  const std::span<const Weight> weights = quantizer.weights();
  if (std::ranges::all_of(plan.forms,
                          [&](auto& it) { return plan.kept.contains(it.first.first); })) {
    return absl::OkStatus();
  }
  ABSL_ASSIGN_OR_RETURN(AccuracyLimit limit,
                        AccuracyLimit::Of(quantizer.model(), *samples.held_out,
                                          LimitsOf(context.options()), Rounding::kInt8, context));
  ABSL_ASSIGN_OR_RETURN(const bool needs_no_search, limit.IsMetBy(quantizer.Try(plan)));
  if (needs_no_search) return absl::OkStatus();

  const Menu menu = {{{"", plan}}, plan.kept};
  ABSL_ASSIGN_OR_RETURN(const TimeModel times,
                        TimeModel::Of(quantizer.model(), weights, samples.calibration, context));
  ABSL_ASSIGN_OR_RETURN(
      const std::vector<Picks> ladder,
      RankOffers(quantizer, menu, OffersByTime(quantizer, menu, times, /*takes_all=*/true),
                 samples.calibration, RunsForRanking(samples), context));
  // The first has failed, and the last would leave the model as it is.
  const auto between = std::span(ladder).subspan(1).first(std::max<size_t>(ladder.size(), 2) - 2);
  ABSL_ASSIGN_OR_RETURN(const std::optional<size_t> found,
                        LeastThatPasses(between.size(), [&](size_t i) {
                          return limit.IsMetBy(quantizer.Try(menu.PlanOf(weights, between[i])));
                        }));
  if (!found) {
    const Picks& last = between.empty() ? ladder.front() : between.back();
    return limit.Refusal(
        absl::StrCat("with ", Plural(last.size() - std::ranges::count(last, nullptr), "weight"),
                     " in 8 bits"),
        "Loosen the limit, or let `optimize` choose among all forms.");
  }
  for (size_t i = 0; i < weights.size(); ++i) {
    if (between[*found][i] != nullptr || !IsOffered(weights[i], menu.entries.front())) continue;
    const bool is_table = std::ranges::all_of(weights[i].layers, &Layer::is_table);
    context.Note(is_table ? "tables_kept_for_the_limit" : "kept_for_the_limit");
    for (const Layer& layer : weights[i].layers) {
      plan.kept.emplace(layer.node, "8 bits there cost more accuracy than the limit allows");
    }
  }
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
       KeepHarmfulOption(),
       KeepOpOption(),
       KeepNodeOption()});
  return WithLimitOptions(std::move(options), has_samples_anyway);
}

absl::Status QuantizeLayers(Model& model, Form form, PassContext& context) {
  const PassOptions& options = context.options();
  const bool is_static = form.input == Form::Input::kStatic;
  form.smooths = options.Bool("calibrate");
  if (!options.Bool("full_range") && form.format != Form::Format::kTensorRt) {
    form.max_code = kSafeMaxCode;
  }
  ABSL_RETURN_IF_ERROR(CheckForInt8(model, form));
  ABSL_RETURN_IF_ERROR(InlineFunctions(model, context));
  RaiseIrVersion(model, 4, context);

  ABSL_ASSIGN_OR_RETURN(const KeptNodes named, NodesToKeep(model, options));
  ABSL_RETURN_IF_ERROR(ExposeLayers(model, named, Exposure::kForKernels, context));
  const Analysis analysis = Analysis::OfModel(model, context.reader());
  Quantizer quantizer(model, context);
  const auto is_float32 = [](const Weight& it) {
    return !it.layers.empty() && it.tensor.type() == DataType::kFloat;
  };
  if (std::ranges::none_of(quantizer.weights(), is_float32) &&
      !Activations(model, analysis, {DataType::kFloat16, DataType::kBfloat16}).empty()) {
    return Error(
        Reason::kCannotConvert,
        "the model computes in 16 bits, and integer kernels give float32.\nPut to_float32 first.");
  }
  std::optional<SplitSamples> samples;
  if (is_static || form.smooths || HasLimit(options)) {
    ABSL_ASSIGN_OR_RETURN(samples, ReadSamples(model, {.takes_ranges = true}, context));
  }
  FormToCalibrate wanted = {form};
  ABSL_ASSIGN_OR_RETURN(wanted.kept, NodesToKeep(model, options));
  KeepDelicateLayers(model, wanted.kept);
  ABSL_ASSIGN_OR_RETURN(Calibration calibration,
                        CalibrateLayers(model, analysis, quantizer.weights(), {&wanted, 1},
                                        samples ? &samples->calibration : nullptr, context));
  Plan plan = {.kept = std::move(wanted.kept)};
  for (const IntegerLayer& layer : calibration.layers) plan.forms[layer.id()] = form;
  if (is_static) KeepWhatLosesMoreThanItGains(calibration.layers, plan);
  if (form.format != Form::Format::kTensorRt) {
    PlanTables(model, quantizer.weights(), is_static ? Tables::kTied : Tables::kAll, plan, context);
  }
  quantizer.UseCalibration(std::move(calibration));
  if (HasLimit(options)) ABSL_RETURN_IF_ERROR(KeepForTheLimit(quantizer, plan, *samples, context));
  ABSL_ASSIGN_OR_RETURN(QuantizedModel result, quantizer.Apply(plan));
  ReportInt8(model, analysis, plan.kept, result, context);
  if (context.outcome().rounding != Rounding::kNone) model = std::move(result.model);
  return absl::OkStatus();
}

}  // namespace onnxmill
