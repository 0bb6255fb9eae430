// Gives each weight the form that the options name.

#include "passes/quantization/quantize_layers.h"

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "passes/quantization/weight_search.h"

namespace onnxmill {
namespace {

// Weights by their exact name, or else by a pattern.
absl::StatusOr<std::vector<size_t>> WeightsCalled(
    const std::string& pattern, const absl::flat_hash_map<std::string, size_t>& names) {
  if (names.contains(pattern)) return std::vector{names.at(pattern)};
  std::vector<size_t> found;
  for (const auto& [name, index] : names) {
    if (MatchesPattern(pattern, name)) found.push_back(index);
  }
  if (!found.empty()) return found;
  return Error(Reason::kCannotConvert, Quote(pattern),
               " matches no weight of the model.\nGive the whole chain that `optimize` reported, "
               "and the model that it was for.");
}

absl::StatusOr<Picks> PicksOf(std::span<const Weight> weights, const Menu& menu,
                              const PassOptions& options) {
  absl::flat_hash_map<std::string, size_t> names;
  for (std::string& name : NamesOf(weights)) names.emplace(std::move(name), names.size());
  Picks picks(weights.size());
  for (const MenuEntry& entry : menu.entries) {
    for (size_t i = 0; entry.name == options.String("rest") && i < weights.size(); ++i) {
      if (IsOffered(weights[i], entry)) picks[i] = &entry;
    }
  }
  const auto give = [&](std::string_view form, const MenuEntry* entry) -> absl::Status {
    for (const std::string& pattern : options.Strings(form)) {
      ABSL_ASSIGN_OR_RETURN(std::vector<size_t> found, WeightsCalled(pattern, names));
      std::erase_if(found, [&](size_t i) { return entry && !IsOffered(weights[i], *entry); });
      if (found.empty()) {
        return Error(Reason::kCannotConvert, Quote(pattern), " cannot have the form ", form,
                     " on these samples.\nGive the samples that `optimize` had.");
      }
      for (const size_t i : found) picks[i] = entry;
    }
    return absl::OkStatus();
  };
  for (const MenuEntry& entry : menu.entries) ABSL_RETURN_IF_ERROR(give(entry.name, &entry));
  ABSL_RETURN_IF_ERROR(give(kFloatForm, nullptr));
  return picks;
}

absl::Status QuantizeAsNamed(Model& model, PassContext& context) {
  const PassOptions& options = context.options();
  const Form::Method method =
      options.String("method") == "gptq" ? Form::Method::kGptq : Form::Method::kImportance;
  std::vector<std::string_view> forms;
  std::ranges::copy_if(kFormNames, std::back_inserter(forms), [&](std::string_view it) {
    return options.Has(it) || options.String("rest") == it;
  });
  ABSL_RETURN_IF_ERROR(PrepareForAMenu(model, context));
  ABSL_ASSIGN_OR_RETURN(const SplitSamples samples, SamplesForAMenu(model, method, context));
  Quantizer quantizer(model, context);
  ABSL_ASSIGN_OR_RETURN(const Menu menu, MakeMenu(quantizer, forms, method, &samples, context));
  ABSL_ASSIGN_OR_RETURN(const Picks picks, PicksOf(quantizer.weights(), menu, options));
  ABSL_ASSIGN_OR_RETURN(model, ApplyPicks(quantizer, menu, picks, context));
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<SplitSamples> SamplesForAMenu(const Model& model, Form::Method method,
                                             PassContext& context) {
  SampleUse use = {
      .takes_ranges = true, .fits_weights = method == Form::Method::kGptq, .holds_out = true};
  if (!use.fits_weights) return ReadSamples(model, use, context);
  PassContext unreported = context.Aside();
  Quantizer quantizer(model, unreported);
  ABSL_ASSIGN_OR_RETURN(const Menu menu, MakeMenu(quantizer, std::span(kFormNames).last(1), method,
                                                  nullptr, unreported));
  use.needs = [&](const Samples& samples) {
    return NeedsOfThePlan(quantizer, menu.entries.front().plan, {.widens = true}, samples,
                          unreported);
  };
  return ReadSamples(model, use, context);
}

v1::Pass PassFor(std::span<const Weight> weights, const Menu& menu, const Picks& picks,
                 Form::Method method) {
  v1::Pass pass;
  pass.set_name("quantize_layers");
  const auto add = [&](std::string_view key, std::string_view value) {
    v1::Option& option = *pass.add_options();
    option.set_key(key);
    option.set_value(value);
  };
  const MenuEntry& rest = *std::ranges::max_element(
      menu.entries, {}, [&](const MenuEntry& it) { return std::ranges::count(picks, &it); });
  add("rest", rest.name);
  if (method == Form::Method::kGptq) add("method", "gptq");
  for (size_t i = 0; const std::string& name : NamesOf(weights)) {
    const MenuEntry* pick = picks[i];
    if (pick != (IsOffered(weights[i++], rest) ? &rest : nullptr)) {
      add(pick != nullptr ? pick->name : kFloatForm, name);
    }
  }
  return pass;
}

PassDescriptor QuantizeLayersPass() {
  std::vector<std::string_view> forms(kFormNames.begin(), kFormNames.end());
  forms.push_back(kFloatForm);
  constexpr auto kSummaries = std::to_array<std::string_view>(
      {"A weight whose layers get the form of quantize_static; * stands for any text.",
       "The same, with the outliers of their input moved into the weight.",
       "One whose layers get the form of quantize_dynamic.", "The same, with outliers moved.",
       "One that is stored in 8 bits, with a scale for each channel, and restored on loading.",
       "One that gets 8 bits in blocks of 32, for MatMulNBits.",
       "One that gets 4 bits in blocks of 32: for MatMulNBits, or else for DequantizeLinear.",
       "One that stays as it is."});
  std::vector<OptionDescriptor> options = {
      {.key = "rest",
       .type = OptionType::kString,
       .summary = "The form of each weight that no other option names, if it can have that.",
       .default_value = kFloatForm,
       .choices = forms},
      {.key = "method",
       .type = OptionType::kString,
       .summary = "How 4 bits are rounded, as in quantize_weights.",
       .default_value = "importance",
       .choices = {"importance", "gptq"}}};
  for (size_t i = 0; i < forms.size(); ++i) {
    options.push_back(
        {.key = forms[i], .type = OptionType::kString, .summary = kSummaries[i], .repeated = true});
  }
  return {
      .name = "quantize_layers",
      .summary = "Give each layer a form of its own, as a plan of optimize says.",
      .details =
          "The report of optimize has its plan as a chain that ends with this pass. On the same "
          "samples, that writes the same bytes with no search. It calibrates on the samples that "
          "optimize would, which is a quarter of them or, for gptq, half.",
      .options = std::move(options),
      .reads_weights = true,
      .takes_samples = true,
      .is_lossy = true,
      .run = QuantizeAsNamed,
  };
}

}  // namespace onnxmill
