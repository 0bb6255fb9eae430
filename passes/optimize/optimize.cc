// Finds the fastest or the smallest form of a model that still does its task.

#include <absl/strings/ascii.h>
#include <absl/strings/str_replace.h>

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "base/size.h"
#include "engine/verify/rounding.h"
#include "passes/optimize/estimates.h"
#include "passes/optimize/parts.h"
#include "passes/optimize/trade.h"
#include "passes/precision/precision.h"
#include "passes/quantization/quantization.h"

namespace onnxmill {
namespace {

std::string GoalOf(const PassOptions& options) {
  if (options.Has("for")) return options.String("for");
  return options.Has("max_size") ? "size" : "cpu";
}

// The errors of an encoder and its decoder add up.
void Tighten(Limits& limits, double share) {
  const auto nearer_to_one = [&](double least) { return 1 - (share * (1 - least)); };
  v1::Tolerance& given = limits.given;
  if (limits.max_drop) *limits.max_drop *= share;
  if (given.has_max_kl()) given.set_max_kl(share * given.max_kl());
  if (given.has_max_rms_error()) given.set_max_rms_error(std::sqrt(share) * given.max_rms_error());
  if (given.has_min_cosine()) given.set_min_cosine(nearer_to_one(given.min_cosine()));
  if (given.has_min_agreement()) given.set_min_agreement(nearer_to_one(given.min_agreement()));
  if (given.has_min_confident_agreement()) {
    given.set_min_confident_agreement(nearer_to_one(given.min_confident_agreement()));
  }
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
  if (context.share_of_limits() < 1) Tighten(wish.limits, context.share_of_limits());
  return wish;
}

// Why its layers cannot be given other forms, or nothing.
absl::StatusOr<std::string> ObjectionToModel(const Model& model, std::string_view goal) {
  ABSL_ASSIGN_OR_RETURN(const Rounding rounding, RoundingOf(model));
  const auto is_quantized = [](const Node& it) {
    return it.is("QuantizeLinear") || Has(it, kIsIntegerLayer | kRestoresWeight);
  };
  if (std::ranges::any_of(model.AllNodes(), is_quantized)) {
    return "the model is quantized already. To choose its forms anew, start from the float32 "
           "model.";
  }
  if (goal == "cpu" && (rounding == Rounding::kFloat16 || rounding == Rounding::kBfloat16)) {
    return "the model computes in 16 bits, which a CPU has no fast kernels for. Put to_float32 "
           "before optimize.";
  }
  return model.training().empty() ? "" : "the model has training graphs, which extract would drop.";
}

void AddOption(v1::Pass& pass, std::string_view key, std::string_view value) {
  v1::Option& option = *pass.add_options();
  option.set_key(key);
  option.set_value(value);
}

// Runs one lossy pass, if the job's verification will take its result. Else it returns the fault.
absl::StatusOr<std::string> RunIfSound(const v1::Pass& pass, Model& model, Chain& chain,
                                       const Wish& wish, PassContext& context) {
  Model trial = model.Clone();
  PassContext aside = context.Aside();
  ABSL_RETURN_IF_ERROR(RunAsAPart(pass, trial, aside));
  ABSL_ASSIGN_OR_RETURN(std::string fault, FaultOf(std::move(trial), model,
                                                   aside.outcome().rounding, wish.limits, context));
  if (!fault.empty()) return fault;
  v1::Optimization& found = context.optimization();
  ABSL_ASSIGN_OR_RETURN(v1::TradePoint exact, PointFor(model, chain, /*is_exact=*/true));
  ABSL_RETURN_IF_ERROR(RunAsAPart(pass, model, context));
  *chain.Add() = pass;
  ABSL_ASSIGN_OR_RETURN(*found.add_candidates(), PointFor(model, chain, /*is_exact=*/false));
  *found.add_candidates() = std::move(exact);
  return "";
}

// The fault of the last try, as an error.
absl::Status InSixteenBits(const absl::StatusOr<std::string>& fault) {
  ABSL_RETURN_IF_ERROR(fault.status());
  return fault->empty() ? absl::OkStatus() : Error(Reason::kCannotConvert, "in 16 bits, ", *fault);
}

// Float16, with what overflows left in float32, and what does more harm than `limits` allow.
absl::Status ForAGpu(Model& model, Chain& chain, const Limits* limits, const Wish& wish,
                     PassContext& context) {
  v1::Pass pass = ParseChain("to_float16(calibrate=true)")->Get(0);
  PassContext search = context.Aside();
  if (limits != nullptr) {
    v1::Pass limited = pass;
    for (const auto& [key, value] : OptionsFor(*limits)) AddOption(limited, key, value);
    Model trial = model.Clone();
    ABSL_RETURN_IF_ERROR(RunAsAPart(limited, trial, search));
  }
  for (const std::string& it : search.outcome().kept_for_the_limit) {
    AddOption(pass, "keep_node", it);
  }
  ABSL_RETURN_IF_ERROR(InSixteenBits(RunIfSound(pass, model, chain, wish, context)));
  if (const v1::Optimization& tried = search.optimization();
      context.has_samples() && !tried.candidates().empty()) {
    context.optimization().mutable_candidates(0)->MergeFrom(tried.candidates(0));
    *context.optimization().mutable_assurances() = tried.assurances();
  }
  return absl::OkStatus();
}

// The steps that need no samples to judge on.
absl::Status TakeSafeSteps(Model& model, Chain& chain, const Wish& wish, PassContext& context) {
  if (wish.is_for_size) {
    return InSixteenBits(
        RunIfSound(ParseChain("compress_weights")->Get(0), model, chain, wish, context));
  }
  if (context.optimization().goal() != "gpu") return absl::OkStatus();
  absl::Status status = ForAGpu(model, chain, nullptr, wish, context);
  if (!HasReason(status, Reason::kCannotConvert) || context.has_samples()) return status;
  const Limits usual = {.max_drop = kUsualDrop};
  return ForAGpu(model, chain, &usual, wish, context);
}

// The model does not run, is random, or gives the samples nothing to tell.
absl::Status AsARemark(const absl::Status& status, v1::Optimization& found) {
  if (!HasReason(status, Reason::kCannotConvert) && !HasReason(status, Reason::kBadSample)) {
    return status;
  }
  std::string text = absl::StrReplaceAll(status.message(), {{"\n", " "}});
  if (!found.remark().empty()) text.front() = absl::ascii_toupper(text.front());
  absl::StrAppend(found.mutable_remark(), found.remark().empty() ? "" : " ", text);
  return absl::OkStatus();
}

absl::Status TakeLossySteps(Model& model, Chain& chain, const Wish& wish, PassContext& context) {
  v1::Optimization& found = context.optimization();
  ABSL_ASSIGN_OR_RETURN(*found.mutable_remark(), ObjectionToModel(model, found.goal()));
  ABSL_ASSIGN_OR_RETURN(const uint64_t size, wish.max_size ? SizeOf(model) : UINT64_MAX);
  if (!found.remark().empty() || size <= wish.max_size) return absl::OkStatus();
  const bool is_for_a_gpu = found.goal() == "gpu";
  std::optional<absl::Status> status;
  if (context.has_samples() || MayWriteText(model)) {
    status = is_for_a_gpu ? ForAGpu(model, chain, &wish.limits, wish, context)
                          : TradeAccuracy(model, chain, wish, context);
    // It is no language model after all, or its text is of no use.
    if (!context.has_samples() &&
        (HasReason(*status, Reason::kBadUsage) || HasReason(*status, Reason::kCannotConvert))) {
      status.reset();
    }
  }
  if (status) {
    ABSL_RETURN_IF_ERROR(AsARemark(*status, found));
    if (!HasReason(*status, Reason::kBadSample)) return absl::OkStatus();
  } else {
    found.set_remark(
        "no samples were given, so only the steps were taken that are safe without them." +
        (is_for_a_gpu ? ""
                      : WhatSamplesMayGain(model, wish.is_for_size, context.Aside()).value_or("")));
  }
  return AsARemark(TakeSafeSteps(model, chain, wish, context), found);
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
  if ((context.has_samples() || MayWriteText(model)) && found.goal() != "gpu") {
    needed = wish.is_for_size ? 21 : 13;
  }
  ABSL_ASSIGN_OR_RETURN(Chain chain, Streamline(model, opset, needed, context));
  if (found.goal() == "cpu") {
    ABSL_ASSIGN_OR_RETURN(const bool gains, GainsByFusedAttention(model, context.Aside()));
    if (gains) ABSL_RETURN_IF_ERROR(RunAndRecord("fuse_attention", model, chain, context));
  }
  ABSL_RETURN_IF_ERROR(TakeLossySteps(model, chain, wish, context));
  if (found.candidates().empty()) {
    ABSL_ASSIGN_OR_RETURN(*found.add_candidates(), PointFor(model, chain, /*is_exact=*/true));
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
          "It simplifies, raises the opset and fuses attention where those help, and chooses a "
          "form for each layer: float, static or dynamic int8, with or without moving outliers, or "
          "a weight in 8 or 4 "
          "bits. It calibrates on some of the samples, and judges on the others. With no limit, "
          "the result keeps about 99% of its task's score. Without samples, a language model "
          "writes its own text, and for any other it takes only the "
          "steps that are safe without them. The report has the plan as a chain.",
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
