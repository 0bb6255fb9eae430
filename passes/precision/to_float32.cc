// Makes a float16 or bfloat16 model compute in float32, and undoes compress_weights.
//
//   w = Cast<float32>(w__fp16_storage: float16)  ->  w: float32

#include <utility>

#include "engine/rewrite/retype.h"
#include "passes/precision/keep_options.h"
#include "passes/precision/preparation.h"

namespace onnxmill {
namespace {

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
  return absl::OkStatus();
}

}  // namespace

PassDescriptor ToFloat32Pass() {
  return {
      .name = "to_float32",
      .summary = "Make a float16 or bfloat16 model compute in float32, or undo compress_weights.",
      .details =
          "What was rounded stays rounded. Casts that have nothing left to do are removed, "
          "and functions are inlined.",
      .options = {{.key = "keep_io",
                   .type = OptionType::kString,
                   .summary = "Which inputs and outputs keep their type: true for all, false for "
                              "none, or a name, in which * stands for any text.",
                   .default_value = "false",
                   .repeated = true}},
      .reads_weights = true,
      .run = ToFloat32,
  };
}

}  // namespace onnxmill
