// Finds the fastest or the smallest form of a model that still does its task.

#include <absl/strings/str_format.h>
#include <absl/strings/str_replace.h>

#include <algorithm>

#include "base/error.h"
#include "base/size.h"
#include "engine/verify/rounding.h"
#include "passes/optimize/parts.h"
#include "passes/optimize/trade.h"
#include "passes/precision/split_samples.h"
#include "passes/quantization/layer_search.h"
#include "passes/quantization/plan_size.h"

namespace onnxmill {
namespace {

std::string GoalOf(const PassOptions& options) {
  if (options.Has("for")) return options.String("for");
  return options.Has("max_size") ? "size" : "cpu";
}

Wish WishOf(const PassContext& context) {
  const PassOptions& options = context.options();
  Wish wish = {.is_for_size = GoalOf(options) == "size", .limits = LimitsOf(options)};
  if (options.Has("max_size")) wish.max_size = options.Size("max_size");
  if (context.bounds().limits != nullptr) wish.limits.given.MergeFrom(*context.bounds().limits);
  const Criteria criteria = {wish.limits.given};
  if (!wish.limits.max_drop && !wish.max_size && !criteria.names_a_measure() &&
      !criteria.given.has_max_mismatch()) {
    wish.limits.max_drop = kUsualDrop;
  }
  return wish;
}

// Why its layers cannot be given other forms, or nothing.
absl::StatusOr<std::string> ObjectionToModel(const Model& model, std::string_view goal) {
  ABSL_ASSIGN_OR_RETURN(const Rounding rounding, RoundingOf(model));
  const auto is_quantized = [](const Node& it) {
    return Has(it, kMarksQuantization | kIsIntegerLayer | kRestoresWeight);
  };
  if (std::ranges::any_of(model.AllNodes(), is_quantized)) {
    return "the model is quantized already, so it was only simplified. To choose its forms anew, "
           "start from the float32 model.";
  }
  if (goal == "cpu" && (rounding == Rounding::kFloat16 || rounding == Rounding::kBfloat16)) {
    return "the model computes in 16 bits, which a CPU has no fast kernels for, so it was only "
           "simplified. Put to_float32 before optimize.";
  }
  return model.training().empty() ? ""
                                  : "the model has training graphs, so it was only simplified.";
}

// What the cheapest forms would come to, as a sentence that begins with a space.
absl::StatusOr<std::string> WhatSamplesMayGain(const Model& model, bool is_for_size,
                                               PassContext unreported) {
  Model base = model.Clone();
  ABSL_RETURN_IF_ERROR(PrepareForAMenu(base, unreported));
  Quantizer quantizer(base, unreported);
  if (is_for_size) {
    ABSL_ASSIGN_OR_RETURN(const Menu menu, MakeMenu(quantizer, std::span(kFormNames).last(3),
                                                    Form::Method::kNearest, nullptr, unreported));
    const Picks smallest = OffersBySize(quantizer, menu).Cheapest();
    ABSL_ASSIGN_OR_RETURN(const uint64_t bytes,
                          SizeWith(quantizer, menu.PlanOf(quantizer.weights(), smallest)));
    return absl::StrCat(" With `samples`, it may get as small as ", FormatSize(bytes), ".");
  }
  ABSL_ASSIGN_OR_RETURN(const SplitSamples made_up, ReadSamples(base, {}, unreported));
  ABSL_ASSIGN_OR_RETURN(const TimeModel times,
                        TimeModel::Of(base, quantizer.weights(), made_up.calibration, unreported));
  const double share = times.LeastTime() / times.TimeOf(Plan());
  if (share > 0.9) return " Int8 would make this model no faster on a CPU.";
  return absl::StrFormat(" With `samples`, int8 may take as little as %.0f%% of the time.",
                         100 * share);
}

absl::Status WithoutSamples(Model& model, Chain& chain, const Wish& wish, PassContext& context) {
  if (wish.is_for_size) {
    ABSL_RETURN_IF_ERROR(RunAndRecord("compress_weights", model, chain, context));
  }
  context.optimization().set_remark(
      "no samples were given, so only the steps were taken that are safe without them." +
      WhatSamplesMayGain(model, wish.is_for_size, context.Aside()).value_or(""));
  return absl::OkStatus();
}

// Float16, with what overflows or does too much harm left in float32.
absl::Status ForAGpu(Model& model, Chain& chain, const Wish& wish, PassContext& context) {
  v1::Pass pass = ParseChain("to_float16(calibrate)")->Get(0);
  const auto add = [](v1::Pass& to, std::string_view key, std::string_view value) {
    v1::Option& option = *to.add_options();
    option.set_key(key);
    option.set_value(value);
  };
  Model half = model.Clone();
  if (context.UseTrials().samples.empty()) {
    ABSL_RETURN_IF_ERROR(RunAsAPart(pass, half, context));
    model = std::move(half);
    *chain.Add() = pass;
    context.optimization().set_remark("no samples were given, so accuracy was not judged.");
    return absl::OkStatus();
  }
  v1::Pass limited = pass;
  for (const auto& [key, value] : OptionsFor(wish.limits)) add(limited, key, value);
  PassContext search = context.Aside();
  ABSL_RETURN_IF_ERROR(RunAsAPart(limited, half, search));
  for (const std::string& name : search.outcome().kept_for_the_limit) add(pass, "keep_node", name);

  half = model.Clone();
  ABSL_RETURN_IF_ERROR(RunAsAPart(pass, half, context));
  Chain whole = chain;
  *whole.Add() = pass;
  v1::Optimization& found = context.optimization();
  ABSL_ASSIGN_OR_RETURN(*found.add_candidates(), PointFor(half, whole, /*is_exact=*/false));
  if (const v1::Optimization& tried = search.optimization(); !tried.candidates().empty()) {
    found.mutable_candidates(0)->MergeFrom(tried.candidates(0));
    *found.mutable_assurances() = tried.assurances();
  }
  ABSL_ASSIGN_OR_RETURN(*found.add_candidates(), PointFor(model, chain, /*is_exact=*/true));
  model = std::move(half);
  return absl::OkStatus();
}

absl::Status TakeLossySteps(Model& model, Chain& chain, const Wish& wish, PassContext& context) {
  v1::Optimization& found = context.optimization();
  ABSL_ASSIGN_OR_RETURN(*found.mutable_remark(), ObjectionToModel(model, found.goal()));
  ABSL_ASSIGN_OR_RETURN(const uint64_t size, wish.max_size ? SizeOf(model) : UINT64_MAX);
  if (!found.remark().empty() || size <= wish.max_size) return absl::OkStatus();
  absl::Status status;
  if (found.goal() == "gpu") {
    status = ForAGpu(model, chain, wish, context);
  } else if (context.has_samples()) {
    status = TradeAccuracy(model, chain, wish, context);
  } else {
    status = WithoutSamples(model, chain, wish, context);
  }
  // The model does not run, is random, or gives the samples nothing to tell.
  if (!HasReason(status, Reason::kCannotConvert) && !HasReason(status, Reason::kBadSample)) {
    return status;
  }
  found.set_remark(absl::StrCat("the model was only simplified, because ",
                                absl::StrReplaceAll(status.message(), {{"\n", " "}})));
  return absl::OkStatus();
}

absl::Status Optimize(Model& model, PassContext& context) {
  const Wish wish = WishOf(context);
  v1::Optimization& found = context.optimization();
  found.set_goal(GoalOf(context.options()));
  *found.mutable_limits() = wish.limits.given;
  if (wish.limits.max_drop) found.set_max_drop(*wish.limits.max_drop);

  // Opset 20 has Gelu and LayerNormalization, 13 static int8, and 21 blocks of 4 bits.
  const int64_t opset = wish.is_for_size ? 21 : 20;
  int64_t needed = 0;
  if (context.has_samples() && found.goal() != "gpu") needed = wish.is_for_size ? 21 : 13;
  ABSL_ASSIGN_OR_RETURN(Chain chain, Streamline(model, opset, needed, context));
  ABSL_RETURN_IF_ERROR(TakeLossySteps(model, chain, wish, context));
  if (found.candidates().empty()) {
    const bool is_exact = context.outcome().rounding == Rounding::kNone;
    ABSL_ASSIGN_OR_RETURN(*found.add_candidates(), PointFor(model, chain, is_exact));
  }
  const v1::TradePoint& chosen = found.candidates(static_cast<int>(found.chosen()));
  found.set_chain(chosen.chain());
  if (!found.remark().empty()) context.Warn(found.remark());
  if (!wish.max_size || chosen.bytes() <= *wish.max_size) return absl::OkStatus();
  return Error(Reason::kLimitExceeded, "the model takes ", FormatSize(chosen.bytes()),
               ", which is more than `max_size`: ", found.remark());
}

absl::Status CheckGoal(const PassOptions& options) {
  if (!options.Has("max_size") || GoalOf(options) == "size") return absl::OkStatus();
  return Error(Reason::kBadOption, "`max_size` bounds the goal size, and not ", GoalOf(options),
               ".\nDrop one of the two.");
}

}  // namespace

PassDescriptor OptimizePass() {
  return {
      .name = "optimize",
      .summary = "Find the fastest or the smallest form of a model that still does its task.",
      .details =
          "It raises the opset where that helps, simplifies, and chooses a form for each layer: "
          "float, static or dynamic int8, with or without moving outliers, or a weight in 8 or 4 "
          "bits. It calibrates on some of the samples, and judges on the others. With no limit, "
          "the result keeps about 99% of its task's score. Without samples, it takes only the "
          "steps "
          "that are safe without them. The report has the plan as a chain.",
      .options = WithLimitOptions(
          {{.key = "for",
            .type = OptionType::kString,
            .summary = "cpu, the default, wants the least time, size the smallest file, and gpu "
                       "float16.",
            .choices = {"cpu", "size", "gpu"},
            .check = CheckGoal},
           {"max_size", OptionType::kSize,
            "The most that the model's files may take. The result is the most exact that fits."}}),
      .reads_weights = true,
      .takes_samples = true,
      .is_lossy = true,
      .run = Optimize,
  };
}

}  // namespace onnxmill
