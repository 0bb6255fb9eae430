#include "passes/precision/narrowing.h"

#include <algorithm>
#include <utility>

#include "base/text.h"
#include "engine/rewrite/retype.h"
#include "passes/precision/bytes_left.h"
#include "passes/precision/calibration.h"
#include "passes/precision/exact_arithmetic.h"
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
  if (half == DataType::kFloat16) {
    ABSL_ASSIGN_OR_RETURN(change.masks,
                          KeepOutOfRangeArithmetic(model, analysis, context.execution(), change));
    if (calibrate) {
      ABSL_RETURN_IF_ERROR(KeepWhatOverflows(model, analysis, change.masks, change, context));
    }
  }
  Retype(model, analysis, std::move(change), context);
  NoteWeightsLeft(model, context);
  if (!context.outcome().changed && context.counter("nodes_kept") > 0) {
    context.Warn(absl::StrCat(
        "no arithmetic would run in ", InfoOf(half).name,
        ", so the model is left as it is. To halve only its weights, use compress_weights."));
  }
  WarnOfKeptInterface(model, analysis, asked, context);
  if (context.outcome().changed) {
    context.NoteRounding(half == DataType::kFloat16 ? Rounding::kFloat16 : Rounding::kBfloat16);
  }
  return absl::OkStatus();
}

}  // namespace onnxmill
