#include "passes/quantization/weight_search.h"

#include <algorithm>
#include <functional>
#include <string>
#include <utility>
#include <vector>

#include "base/size.h"
#include "engine/rewrite/probes.h"
#include "files/onnx_fields.h"
#include "passes/quantization/guided_weights.h"
#include "passes/quantization/plan_size.h"

namespace onnxmill {
namespace {

uint64_t BytesAt(int bits, const SharedWeight& weight) {
  Form form = weight.holders.front().form;
  form.bits = bits;
  return BytesOf(InForm(weight.holders.front(), form).job);
}

void Widen(const SharedWeight& weight, Plan& plan) {
  for (const LayerId& layer : weight.layers()) plan.forms.at(layer).bits = 8;
}

Plan Edited(Plan plan, absl::FunctionRef<void(Form&)> edit) {
  for (auto& [layer, form] : plan.forms) edit(form);
  return plan;
}

Plan WithScaledChannels(const Plan& plan) {
  return Edited(plan, [](Form& it) { it.scales_channels = true; });
}

Part PartOf(const SharedWeight& weight) {
  return {PlaceOf(weight.holders.front()), static_cast<double>(weight.job().matrix->size())};
}

// Both models compute in float32, so that the noise of 16-bit arithmetic hides no weight's.
absl::StatusOr<std::vector<double>> HarmsOf(std::span<const SharedWeight> weights,
                                            Quantizer& quantizer, const Plan& plan,
                                            const Samples& samples, PassContext& context) {
  const auto in_float32 = [&](const Model& model) -> absl::StatusOr<Model> {
    ABSL_ASSIGN_OR_RETURN(ProbedModel probed,
                          WithProbes(model, std::span<const Value* const>(), context.spill()));
    return std::move(probed.model);
  };
  const auto round = [&](std::span<const size_t> rounded) -> absl::StatusOr<Model> {
    Plan some;
    for (const size_t i : rounded) {
      for (const LayerId& layer : weights[i].layers()) some.forms[layer] = plan.forms.at(layer);
    }
    ABSL_ASSIGN_OR_RETURN(const Model trial, quantizer.Try(some));
    return in_float32(trial);
  };
  std::vector<Part> parts(weights.size());
  std::ranges::transform(weights, parts.begin(), PartOf);
  ABSL_ASSIGN_OR_RETURN(Model original, in_float32(quantizer.model()));
  return MeasureHarm(std::move(original), samples, parts, round, context);
}

// One step back towards float for a weight, and the harm that it spares for each byte.
struct Widening {
  const SharedWeight* weight;
  bool to_float;  // Otherwise to 8 bits.
  uint64_t cost;
  double gain;
};

// The best first. Four bits more leave 1/256 of a weight's harm.
std::vector<Widening> WideningsOf(std::span<const SharedWeight> weights,
                                  std::span<const double> harms) {
  std::vector<Widening> steps;
  for (size_t i = 0; i < weights.size(); ++i) {
    const SharedWeight& weight = weights[i];
    const auto add = [&](bool to_float, uint64_t cost, double harm) {
      steps.emplace_back(&weight, to_float, cost,
                         harm / static_cast<double>(std::max<uint64_t>(cost, 1)));
    };
    const bool is_narrow = weight.job().bits == 4;
    if (is_narrow) add(false, BytesAt(8, weight) - BytesAt(4, weight), harms[i]);
    add(true, weight.job().matrix->size(), is_narrow ? harms[i] / 256 : harms[i]);
  }
  std::ranges::stable_sort(steps, std::greater(), &Widening::gain);
  return steps;
}

Plan After(std::span<const Widening> steps, Plan plan) {
  for (const Widening& step : steps) {
    if (!step.to_float) Widen(*step.weight, plan);
  }
  for (const Widening& step : steps) {
    for (const LayerId& layer : step.to_float ? step.weight->layers() : std::vector<LayerId>()) {
      plan.forms.erase(layer);
    }
  }
  return plan;
}

}  // namespace

absl::Status RoundForTheSearch(Quantizer& quantizer, const Plan& plan, SearchScope scope) {
  std::vector<Plan> plans = {plan};
  if (scope.widens) plans.push_back(Edited(plan, [](Form& it) { it.bits = 8; }));
  for (size_t i = plans.size(); scope.scales_channels && i > 0; --i) {
    plans.push_back(WithScaledChannels(plans[i - 1]));
  }
  return quantizer.RoundAhead(plans);
}

absl::Status ScaleChannelsIfThatHelps(Quantizer& quantizer, Plan& plan, const Samples& unseen,
                                      PassContext& context) {
  // Less may be chance, and is not worth a Mul before each layer.
  constexpr double kLeastGain = 0.03;
  Referee referee(quantizer.model().Clone(), context.UseTrials(), context.spill());
  ABSL_RETURN_IF_ERROR(OnSamples(referee.UseSamples(unseen)));
  const auto harm_of = [&](const Plan& it) -> absl::StatusOr<double> {
    ABSL_ASSIGN_OR_RETURN(Model candidate, quantizer.Try(it));
    // A plain run gives the same figure however the model is cut.
    ABSL_ASSIGN_OR_RETURN(
        const Score score,
        referee.Run(std::move(candidate), {.rounding = Rounding::kInt4}, {.plain = true}));
    return Harm(score);
  };
  ABSL_ASSIGN_OR_RETURN(const double plain, harm_of(plan));
  ABSL_ASSIGN_OR_RETURN(const double scaled, harm_of(WithScaledChannels(plan)));
  const bool helps = scaled < (1 - kLeastGain) * plain;
  context.Note(helps ? "channel_scales_kept" : "channel_scales_dropped");
  if (helps) plan = WithScaledChannels(plan);
  return absl::OkStatus();
}

absl::StatusOr<RunNeeds> NeedsOfThePlan(Quantizer& quantizer, const Plan& plan, SearchScope scope,
                                        const Samples& samples, PassContext& context) {
  const TrialSettings& trials = context.UseTrials();
  const std::vector<SharedWeight> weights = StoredWeightsOf(quantizer.weights(), plan);
  RunNeeds needs;
  if (!weights.empty() && weights.front().method() != Form::Method::kNearest) {
    ABSL_ASSIGN_OR_RETURN(needs, NeedsOfRounding(quantizer.model(), weights, samples, context));
  }
  for (const SharedWeight& weight : weights) needs.scratch_of_all += BytesOf(weight.job());
  if (!trials.is_verified && !scope.widens && !scope.scales_channels) return needs;
  // Any weight may yet get 8 bits.
  ABSL_ASSIGN_OR_RETURN(Model result,
                        BlankModel(quantizer, Edited(plan, [](Form& it) { it.bits = 8; })));
  Model original = quantizer.model().Clone();
  for (Model* model : {&original, &result}) {
    ABSL_ASSIGN_OR_RETURN(RunNeeds own,
                          Runner(std::move(*model), trials, context.spill()).Needs(samples.All()));
    own.scratch_of_all = own.scratch_of_a_sample;  // They are judged in rounds.
    needs.Include(own);
  }
  return needs;
}

absl::Status CheckSizeIsInReach(Quantizer& quantizer, const Plan& plan, uint64_t max_size) {
  ABSL_ASSIGN_OR_RETURN(const uint64_t least, SizeWith(quantizer, plan));
  if (least <= max_size) return absl::OkStatus();
  return Error(Reason::kCannotConvert, "the model cannot get below ", FormatSize(least),
               " with these options.\nUse max_size=", (least + kKiB - 1) / kKiB,
               "KiB, a larger block_size, or to_float16 first.");
}

absl::StatusOr<Harms> WidenToSize(Quantizer& quantizer, Plan& plan, uint64_t max_size,
                                  const Samples& samples, PassContext& context) {
  ABSL_ASSIGN_OR_RETURN(std::vector<SharedWeight> weights, quantizer.Round(plan));
  if (std::ranges::any_of(weights, [](const SharedWeight& it) { return !it.matrix; })) {
    return Error(Reason::kCannotConvert,
                 "a weight is out of range and stays float, which max_size does not allow for.\n"
                 "Name its node in keep_node.");
  }
  std::erase_if(weights, [](const SharedWeight& it) { return it.job().bits != 4; });
  ABSL_ASSIGN_OR_RETURN(const std::vector<double> harms,
                        HarmsOf(weights, quantizer, plan, samples, context));
  std::vector<Widening> steps = WideningsOf(weights, harms);
  std::erase_if(steps, [](const Widening& it) { return it.to_float || !(it.gain > 0); });

  const Plan narrow = plan;
  ABSL_ASSIGN_OR_RETURN(const uint64_t least, SizeWith(quantizer, narrow));
  // Padding and twins make a file grow by more than the codes do, so this may take a second try.
  for (uint64_t allowance = max_size - std::min(least, max_size);; plan = narrow) {
    uint64_t spent = 0;
    for (const Widening& step : steps) {
      if (spent + step.cost > allowance) continue;
      spent += step.cost;
      Widen(*step.weight, plan);
    }
    ABSL_ASSIGN_OR_RETURN(const uint64_t size, SizeWith(quantizer, plan));
    if (size <= max_size || spent == 0) break;
    allowance = spent - std::min(size - max_size, (spent + 1) / 2);
  }
  Harms by_value;
  for (size_t i = 0; i < weights.size(); ++i) by_value[weights[i].holders.front().value] = harms[i];
  return by_value;
}

absl::Status WidenToTheLimit(Quantizer& quantizer, Plan& plan, bool is_final,
                             const SplitSamples& samples, PassContext& context) {
  ABSL_ASSIGN_OR_RETURN(std::vector<SharedWeight> weights, quantizer.Round(plan));
  std::erase_if(weights, [](const SharedWeight& it) { return !it.matrix; });
  if (weights.empty()) return absl::OkStatus();
  std::vector<double> harms(weights.size());
  std::vector<Widening> steps = WideningsOf(weights, harms);
  const Rounding rounding = steps.size() > weights.size() ? Rounding::kInt4 : Rounding::kInt8;
  ABSL_ASSIGN_OR_RETURN(AccuracyLimit limit,
                        AccuracyLimit::Of(quantizer.model(), *samples.held_out,
                                          LimitsOf(context.options()), rounding, context));
  bool is_ranked = false;
  const auto passes = [&](size_t count) -> absl::StatusOr<bool> {
    if (count > 0 && !std::exchange(is_ranked, true)) {
      ABSL_ASSIGN_OR_RETURN(harms, HarmsOf(weights, quantizer, plan, samples.calibration, context));
      steps = WideningsOf(weights, harms);
    }
    return limit.IsMetBy(quantizer.Try(After(std::span(steps).first(count), plan)));
  };
  ABSL_ASSIGN_OR_RETURN(const std::optional<size_t> count,
                        LeastThatPasses(is_final ? 1 : steps.size(), passes));
  if (!count && is_final) {
    return limit.Refusal("at this size", "Loosen the limit, or raise max_size.");
  }
  if (!count) {
    return limit.Refusal(absl::StrCat("with ", weights.size() - 1, " of ",
                                      Plural(weights.size(), "weight"), " in float"),
                         "Loosen the limit, or use compress_weights.");
  }
  steps.resize(*count);
  plan = After(steps, std::move(plan));
  for (const Widening& step : steps) {
    if (!step.to_float) continue;
    context.Note("kept_for_the_limit");
    NoteBytesLeft("for_the_limit", step.weight->holders.front().tensor, context);
  }
  return absl::OkStatus();
}

}  // namespace onnxmill
