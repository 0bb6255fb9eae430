#include "passes/precision/narrowing.h"

#include <algorithm>
#include <utility>

#include "base/text.h"
#include "engine/rewrite/retype.h"
#include "passes/precision/accuracy_limit.h"
#include "passes/precision/bytes_left.h"
#include "passes/precision/calibration.h"
#include "passes/precision/delicate_constants.h"
#include "passes/precision/exact_arithmetic.h"
#include "passes/precision/harm.h"
#include "passes/precision/keep_options.h"
#include "passes/precision/preparation.h"
#include "passes/precision/range_analysis.h"

namespace onnxmill {
namespace {

void WarnOfKeptInterface(const Model& model, const Analysis& analysis,
                         const absl::flat_hash_set<std::string>& asked, PassContext& context) {
  std::vector<std::string> unasked;
  int64_t weights = 0;
  for (const auto& list : {model.graph().inputs(), model.graph().outputs()}) {
    for (const Value* value : list) {
      if (!analysis.Of(value).Holds(DataType::kFloat) || value->is_constant()) continue;
      if (value->initializer() && value->initializer()->is_big()) ++weights;
      if (!asked.contains(value->name())) unasked.push_back(value->name());
    }
  }
  context.WarnOfOverridable(weights, "weight");
  if (!unasked.empty()) {
    context.Warn(absl::StrCat(
        "these inputs and outputs need float32, and keep it: ", QuoteList(unasked), "."));
  }
}

absl::StatusOr<TypeChange> ChangeAskedFor(const Model& model, DataType half,
                                          const PassContext& context) {
  TypeChange change = {.from = DataType::kFloat, .to = half};
  ABSL_ASSIGN_OR_RETURN(change.kept, NodesToKeep(model, context.options()));
  ABSL_ASSIGN_OR_RETURN(change.kept_interface, InterfaceToKeep(model, context.options()));
  return change;
}

void KeepWhatNeedsItsDigits(const Model& model, const Analysis& analysis, TypeChange& change) {
  // ONNX Runtime crashes when it optimizes a model that has a default in 16 bits.
  for (const Value* input : model.graph().inputs()) {
    if (input->is_overridable()) change.kept_interface.insert(input);
  }
  KeepExactArithmetic(model, analysis, change);
}

TypeChange InClone(const TypeChange& change, const CloneMap& clone) {
  TypeChange copy = {.from = change.from, .to = change.to};
  for (const auto& [node, why] : change.kept) copy.kept.emplace(clone[node], why);
  copy.kept.erase(nullptr);
  for (const auto set : {&TypeChange::kept_interface, &TypeChange::masks, &TypeChange::pinned}) {
    for (const Value* value : change.*set) (copy.*set).insert(clone[value]);
    (copy.*set).erase(nullptr);
  }
  return copy;
}

absl::Status KeepForTheLimit(const Model& model, const Analysis& analysis,
                             const SplitSamples& samples, Rounding rounding, TypeChange& change,
                             PassContext& context) {
  const TypePlan plan(model, analysis, change);
  std::vector<const Node*> nodes;
  std::vector<Part> parts;
  for (const Node* node : model.graph().NodesInOrder()) {
    if (!plan.Converts(*node) || node->optional_output(0) == nullptr) continue;
    nodes.push_back(node);
    parts.push_back({node->op_type()});
  }
  const auto round = [&](std::span<const size_t> rounded) -> absl::StatusOr<Model> {
    CloneMap clone;
    Model copy = model.Clone(&clone);
    TypeChange trial = InClone(change, clone);
    for (const Node* node : nodes) trial.kept.emplace(clone[node], "");
    for (const size_t i : rounded) trial.kept.erase(clone[nodes[i]]);
    PassContext unreported = context.Aside();
    Analysis types = Analysis::OfModel(copy, unreported.reader());
    Retype(copy, types, std::move(trial), unreported);
    ABSL_RETURN_IF_ERROR(unreported.reader().status());
    return copy;
  };
  ABSL_ASSIGN_OR_RETURN(const std::vector<size_t> kept,
                        PartsToKeep(model, samples, parts, "node", rounding, round, context));
  for (const size_t i : kept) {
    change.kept.emplace(nodes[i], "16 bits there cost more accuracy than the limit allows");
    context.NoteKeptForTheLimit(nodes[i]->output()->name());
  }
  return absl::OkStatus();
}

void NoteWeightsLeft(const Model& model, PassContext& context) {
  for (const Graph* graph : model.AllGraphs()) {
    for (const Value* value : graph->values()) {
      const std::optional<Tensor> tensor = value->stored();
      if (!tensor || !tensor->is_big()) continue;
      NoteBytesLeft(value->is_overridable() ? "overridable" : "kept_readers", *tensor, context);
    }
  }
}

}  // namespace

std::vector<OptionDescriptor> NarrowingOptions() {
  return {{.key = "keep_io",
           .type = OptionType::kString,
           .summary = "Which inputs and outputs stay float32: true for all, false for none, or a "
                      "name, in which * stands for any text.",
           .default_value = "true",
           .repeated = true},
          KeepOpOption(),
          KeepNodeOption()};
}

absl::Status Narrow(Model& model, DataType half, bool calibrate, PassContext& context) {
  ABSL_RETURN_IF_ERROR(PrepareToRetype(model, DataType::kFloat, half, context));
  Analysis analysis = Analysis::OfModel(model, context.reader());
  ABSL_ASSIGN_OR_RETURN(TypeChange change, ChangeAskedFor(model, half, context));
  absl::flat_hash_set<std::string> asked;  // By name: an output may become another value.
  for (const Value* value : change.kept_interface) asked.insert(value->name());
  KeepWhatNeedsItsDigits(model, analysis, change);

  // A model that has nothing to gain keeps even its idle Casts.
  if (HasIdleCasts(model, analysis, DataType::kFloat) &&
      !TypePlan(model, analysis, change).is_idle()) {
    ABSL_ASSIGN_OR_RETURN(change, ChangeAskedFor(model, half, context));
    RemoveIdleCasts(model, analysis, DataType::kFloat, context);
    KeepWhatNeedsItsDigits(model, analysis, change);
  }
  std::optional<SplitSamples> samples;
  if (HasLimit(context.options())) {
    ABSL_ASSIGN_OR_RETURN(samples, ReadSamples(model, {}, context));
  }
  if (half == DataType::kFloat16) {
    ABSL_ASSIGN_OR_RETURN(change.masks,
                          KeepOutOfRangeArithmetic(model, analysis, context.execution(), change));
    ABSL_RETURN_IF_ERROR(KeepAroundDelicateConstants(model, change));
    if (calibrate) {
      ABSL_RETURN_IF_ERROR(KeepWhatOverflows(
          model, analysis, samples ? &samples->calibration : nullptr, change, context));
    }
  }
  const Rounding rounding = half == DataType::kFloat16 ? Rounding::kFloat16 : Rounding::kBfloat16;
  if (samples) {
    ABSL_RETURN_IF_ERROR(KeepForTheLimit(model, analysis, *samples, rounding, change, context));
  }
  Retype(model, analysis, std::move(change), context);
  NoteWeightsLeft(model, context);
  if (!context.outcome().changed && context.counter("nodes_kept") > 0) {
    context.Warn(absl::StrCat(
        "no arithmetic would run in ", InfoOf(half).name,
        ", so the model is left as it is. To halve only its weights, use compress_weights."));
  }
  WarnOfKeptInterface(model, analysis, asked, context);
  if (context.outcome().changed) context.NoteRounding(rounding);
  return absl::OkStatus();
}

}  // namespace onnxmill
