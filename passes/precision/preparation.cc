#include "passes/precision/preparation.h"

#include <algorithm>

#include "engine/analysis/analysis.h"
#include "engine/edit/byte_scales.h"
#include "passes/versions/versions.h"

namespace onnxmill {

absl::Status PrepareToRetype(Model& model, DataType from, DataType to, PassContext& context) {
  const DataType half = from == DataType::kFloat ? to : from;
  if (!model.training().empty()) {
    return Error(Reason::kCannotConvert,
                 "the model has training graphs, which would go on using the old types.\nPut "
                 "extract first, which drops them.");
  }
  const int64_t needed = half == DataType::kBfloat16 ? 13 : 6;
  if (model.opset() != 0 && model.opset() < needed) {
    const Analysis analysis = Analysis::OfModel(model, context.reader());
    const auto has_type = [&](const Value* value) { return analysis.Of(value).Holds(from); };
    if (std::ranges::none_of(model.graph().values(), has_type)) return absl::OkStatus();
    return Error(Reason::kCannotConvert, "casting ", InfoOf(half).name, " takes opset ", needed,
                 ", and the model has ", model.opset(),
                 ".\nPut convert_opset(version=", std::max<int64_t>(needed, 7), ") first.");
  }
  if (half == DataType::kBfloat16) RaiseIrVersion(model, InfoOf(half).ir_version, context);
  // 16 bits are for GPUs, where such scales have not run, and they would not hold the steps.
  if (from == DataType::kFloat) context.Count("byte_scales_folded", FoldByteScales(model));
  return InlineFunctions(model, context);
}

}  // namespace onnxmill
