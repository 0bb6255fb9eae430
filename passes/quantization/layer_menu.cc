#include "passes/quantization/layer_menu.h"

#include <absl/container/flat_hash_set.h>

#include <algorithm>

#include "base/text.h"
#include "onnxmill/v1/optimization.pb.h"
#include "passes/quantization/delicate_layers.h"
#include "passes/quantization/hidden_layers.h"
#include "passes/quantization/int8_report.h"
#include "passes/versions/versions.h"

namespace onnxmill {
namespace {

constexpr int kMostListedForms = 10'000;
constexpr uint64_t kMenuBlockSize = 32;

Form IntegerFormCalled(std::string_view name) {
  return {.input = name.starts_with("static") ? Form::Input::kStatic : Form::Input::kDynamic,
          .max_code = kSafeMaxCode,
          .smooths = name.ends_with("smoothed")};
}

// The first that a weight can have applies.
std::vector<Form> WeightFormsCalled(std::string_view name, Form::Method method) {
  if (name == "int8") return {{.format = Form::Format::kCast}};
  Form blocks = {.format = Form::Format::kMatMulNBits,
                 .block_size = kMenuBlockSize,
                 .accuracy_level = 4,
                 .has_byte_scales = true};
  if (name == "int8_blocks") return {blocks};
  blocks.bits = 4;
  blocks.method = method;
  return {blocks, {.bits = 4, .block_size = kMenuBlockSize, .method = method}};
}

Plan PlanWeightsAs(const Quantizer& quantizer, std::span<const Form> forms, const KeptNodes& kept,
                   const PassContext& context) {
  Plan plan;
  for (const Form& form : forms) {
    PassContext unreported = context.Aside();
    const Plan all =
        PlanWeights(quantizer.model(), quantizer.weights(), form, kept, {}, unreported);
    for (const SharedWeight& shared : StoredWeightsOf(quantizer.weights(), all)) {
      const QuantizeJob& job = shared.job();
      const bool is_as_asked =
          job.bits == form.bits &&
          (form.format == Form::Format::kMatMulNBits) == (job.layout == CodeLayout::kLines);
      if (!is_as_asked || OpsetNeededFor(shared.holders.front()) > quantizer.model().opset()) {
        continue;
      }
      for (const LayerId& layer : shared.layers()) plan.forms.emplace(layer, form);
    }
  }
  return plan;
}

}  // namespace

Plan Menu::PlanOf(std::span<const Weight> weights, const Picks& picks) const {
  Plan plan = {.kept = kept};
  for (size_t i = 0; i < weights.size(); ++i) {
    for (const Layer& layer : weights[i].layers) {
      const Form* form = picks[i] != nullptr ? picks[i]->plan.FormOf(layer) : nullptr;
      if (form == nullptr) continue;
      plan.forms[layer.id()] = *form;
      plan.kept.erase(layer.node);
    }
  }
  return plan;
}

bool IsOffered(const Weight& weight, const MenuEntry& entry) {
  return std::ranges::any_of(weight.layers,
                             [&](const Layer& it) { return entry.plan.FormOf(it) != nullptr; });
}

absl::Status PrepareForAMenu(Model& model, PassContext& context) {
  ABSL_RETURN_IF_ERROR(InlineFunctions(model, context));
  RaiseIrVersion(model, 4, context);
  return ExposeLayers(model, {}, Exposure::kForKernels, context);
}

absl::StatusOr<Menu> MakeMenu(Quantizer& quantizer, std::span<const std::string_view> names,
                              Form::Method method, const SplitSamples* samples,
                              PassContext& context) {
  const Model& model = quantizer.model();
  Menu menu;
  KeepDelicateLayers(model, menu.kept);
  const KeptNodes delicate = menu.kept;
  std::vector<FormToCalibrate> integer_forms;
  for (const std::string_view name : names) {
    Plan& plan = menu.entries.emplace_back(name).plan;
    const Form form = IntegerFormCalled(name);
    if (name.starts_with("int")) {
      plan = PlanWeightsAs(quantizer, WeightFormsCalled(name, method), delicate, context);
    } else if (model.opset() >= LeastOpsetFor(form)) {
      integer_forms.emplace_back(form, delicate);
    }
  }
  ABSL_ASSIGN_OR_RETURN(
      Calibration calibration,
      CalibrateLayers(model, Analysis::OfModel(model, context.reader()), quantizer.weights(),
                      integer_forms, samples != nullptr ? &samples->calibration : nullptr,
                      context));
  for (FormToCalibrate& it : integer_forms) {
    if (it.form.input == Form::Input::kStatic) menu.kept.merge(it.kept);
  }
  for (MenuEntry& entry : menu.entries) {
    if (entry.name.starts_with("int")) continue;
    const Form form = IntegerFormCalled(entry.name);
    for (const IntegerLayer& layer : calibration.layers) {
      if (layer.Has(form) && form.smooths != layer.weight.factors.empty()) {
        entry.plan.forms[layer.id()] = form;
      }
    }
    PlanTables(quantizer.model(), quantizer.weights(), Tables::kTied, entry.plan, context);
  }
  quantizer.UseCalibration(std::move(calibration));
  if (samples != nullptr) quantizer.UseSamples(*samples);
  return menu;
}

std::vector<std::string> NamesOf(std::span<const Weight> weights) {
  std::vector<std::string> names;
  absl::flat_hash_set<std::string> taken;
  for (const Weight& weight : weights) {
    // The branches of an If may use one name.
    std::string name = Shorten(Printable(weight.value->name()), 200);
    while (!taken.insert(name).second) absl::StrAppend(&name, "@", names.size());
    names.push_back(std::move(name));
  }
  return names;
}

absl::StatusOr<Model> ApplyPicks(Quantizer& quantizer, const Menu& menu, const Picks& picks,
                                 PassContext& context) {
  ABSL_ASSIGN_OR_RETURN(QuantizedModel result,
                        quantizer.Apply(menu.PlanOf(quantizer.weights(), picks)));
  ReportIntegerLayers(result.layers, context);
  for (const SharedWeight& weight : result.weights) {
    if (weight.matrix) NoteLossOf(weight, std::nullopt, context);
  }
  const std::vector<std::string> names = NamesOf(quantizer.weights());
  for (size_t i = 0; i < picks.size(); ++i) {
    const Weight& weight = quantizer.weights()[i];
    if (weight.layers.empty()) continue;
    const Node& node = *weight.layers.front().node;
    if (picks[i] != nullptr) {
      context.Count(absl::StrCat("weights_", picks[i]->name));
    } else if (menu.kept.contains(&node)) {
      context.NoteKept({node.Describe(), menu.kept.at(&node)});
    }
    if (context.optimization().layers_size() == kMostListedForms) continue;
    v1::LayerForm& entry = *context.optimization().add_layers();
    entry.set_weight(names[i]);
    entry.set_node(node.Describe());
    entry.set_form(picks[i] != nullptr ? picks[i]->name : kFloatForm);
    entry.set_elements(*ElementCount(weight.tensor.dims()));
  }
  return std::move(result.model);
}

}  // namespace onnxmill
