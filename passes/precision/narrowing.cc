#include "passes/precision/narrowing.h"

#include <algorithm>
#include <utility>

#include "base/text.h"
#include "engine/rewrite/retype.h"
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
  TypeChange change = {.from = DataType::kFloat, .to = half};
  ABSL_ASSIGN_OR_RETURN(change.kept, NodesToKeep(model, context.options()));
  ABSL_ASSIGN_OR_RETURN(change.kept_interface, InterfaceToKeep(model, context.options()));
  Analysis analysis = Analysis::OfModel(model, context.reader());
  RemoveIdleCasts(model, analysis, DataType::kFloat, context);  // They would hide who reads what.
  absl::flat_hash_set<std::string> asked;  // By name: an output may become another value.
  for (const Value* value : change.kept_interface) asked.insert(value->name());

  // ONNX Runtime crashes when it optimizes a model that has a default in 16 bits.
  for (const Value* input : model.graph().inputs()) {
    if (input->is_overridable()) change.kept_interface.insert(input);
  }
  KeepExactArithmetic(model, analysis, change);
  if (half == DataType::kFloat16) {
    ABSL_ASSIGN_OR_RETURN(const ValueSet masks,
                          KeepOutOfRangeArithmetic(model, analysis, context.execution(), change));
    if (calibrate) ABSL_RETURN_IF_ERROR(KeepWhatOverflows(model, analysis, masks, change, context));
  }
  Retype(model, analysis, std::move(change), context);
  WarnOfKeptInterface(model, analysis, asked, context);
  if (context.outcome().changed) {
    context.NoteRounding(half == DataType::kFloat16 ? Rounding::kFloat16 : Rounding::kBfloat16);
  }
  return absl::OkStatus();
}

}  // namespace onnxmill
