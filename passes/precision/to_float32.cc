// Makes a float16 or bfloat16 model compute in float32, and undoes compress_weights.
//
//   w = Cast<float32>(w__fp16_storage: float16)  ->  w: float32

#include <algorithm>
#include <memory>
#include <utility>

#include "base/text.h"
#include "engine/rewrite/retype.h"
#include "engine/tensor/float_cast.h"
#include "engine/tensor/loss.h"
#include "passes/precision/delicate_constants.h"
#include "passes/precision/exact_arithmetic.h"
#include "passes/precision/keep_options.h"
#include "passes/precision/preparation.h"

namespace onnxmill {
namespace {

int64_t CountDoubles(const Model& model, const Analysis& analysis) {
  return std::ranges::count_if(model.AllNodes(), [&](const Node& node) {
    const auto is_double = [&](const Value* it) {
      return analysis.Of(it).Holds(DataType::kDouble);
    };
    return std::ranges::any_of(node.inputs(), is_double) ||
           std::ranges::any_of(node.outputs(), is_double);
  });
}

absl::Status NarrowDoubles(Model& model, Analysis& analysis, PassContext& context) {
  const bool is_asked = context.options().Bool("float64");
  if (is_asked) {
    TypeChange change = {.from = DataType::kDouble, .to = DataType::kFloat};
    ABSL_ASSIGN_OR_RETURN(change.kept_interface, InterfaceToKeep(model, context.options()));
    RemoveIdleCasts(model, analysis, DataType::kDouble, context);
    KeepWhatSteers(model, change);
    ABSL_RETURN_IF_ERROR(KeepAroundDelicateConstants(model, change));
    Retype(model, analysis, std::move(change), context);
  }
  const int64_t left = CountDoubles(model, analysis);
  context.Note("float64_nodes_left", left);
  if (left > 0 && !is_asked) {
    context.Warn(absl::StrCat("left the float64 of ", Plural(left, "node"),
                              " as it is. To narrow that too, use to_float32(float64)."));
  }
  return absl::OkStatus();
}

absl::Status ToFloat32(Model& model, PassContext& context) {
  ABSL_RETURN_IF_ERROR(PrepareToRetype(model, DataType::kFloat16, DataType::kFloat, context));
  Analysis analysis = Analysis::OfModel(model, context.reader());
  for (const DataType half : {DataType::kFloat16, DataType::kBfloat16}) {
    TypeChange change = {.from = half, .to = DataType::kFloat};
    ABSL_ASSIGN_OR_RETURN(change.kept_interface, InterfaceToKeep(model, context.options()));
    const int64_t before = context.counter("nodes_converted");
    RemoveIdleCasts(model, analysis, half, context);
    Retype(model, analysis, std::move(change), context);
    // The original rounds what the result no longer does.
    if (context.counter("nodes_converted") > before) {
      context.NoteRounding(half == DataType::kFloat16 ? Rounding::kFloat16 : Rounding::kBfloat16);
    }
  }
  return NarrowDoubles(model, analysis, context);
}

}  // namespace

PassDescriptor ToFloat32Pass() {
  return {
      .name = "to_float32",
      .summary = "Make a float16 or bfloat16 model compute in float32, or undo compress_weights.",
      .details =
          "What was rounded stays rounded. Casts that have nothing left to do are removed, and "
          "functions are inlined. With float64, the report has what each tensor lost. Arithmetic "
          "that decides a shape or an index stays float64, and so does that around a constant "
          "which float32 would spoil, such as a tiny divisor or the mean of timestamps. The report "
          "names those nodes.",
      .options = {{.key = "keep_io",
                   .type = OptionType::kString,
                   .summary = "Which inputs and outputs keep their type: true for all, false for "
                              "none, or a name, in which * stands for any text.",
                   .default_value = "false",
                   .repeated = true},
                  {.key = "float64",
                   .type = OptionType::kBool,
                   .summary = "Narrow float64 too.",
                   .default_value = "false",
                   .is_lossy = true}},
      .reads_weights = true,
      .run = ToFloat32,
  };
}

}  // namespace onnxmill
