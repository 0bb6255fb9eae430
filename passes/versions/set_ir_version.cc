// Sets the IR version, for runtimes that reject a newer one than they know.

#include <algorithm>

#include "engine/onnx/newer_opsets.h"
#include "passes/versions/ir_version.h"
#include "passes/versions/versions.h"

namespace onnxmill {
namespace {

absl::Status CheckIrVersionIsKnown(const PassOptions& options) {
  const int64_t version = options.Int("version");
  const int64_t newest = kNewestIrVersion;
  if (version >= 3 && version <= newest) return absl::OkStatus();
  return Error(Reason::kBadOption, "the version must be from 3 to ", newest, ", not ", version,
               ".");
}

absl::Status SetIrVersion(Model& model, PassContext& context) {
  const int64_t version = context.options().Int("version");
  if (version >= model.ir_version()) {
    RaiseIrVersion(model, version, context);
    return absl::OkStatus();
  }
  if (const IrNeed need = NeededIrVersion(model); need.version > version) {
    return Error(Reason::kCannotConvert, "the model uses ", need.feature, ", which came with IR ",
                 need.version, ".", need.remedy.empty() ? "" : "\nPut " + need.remedy + " first.");
  }
  if (version < 4 && std::ranges::any_of(model.graph().inputs(), &Value::is_overridable)) {
    context.Warn("at IR 3, the defaults of inputs are constants that a caller cannot override.");
  }
  model.header().set_ir_version(version);
  context.Count("ir_version_lowered");
  return absl::OkStatus();
}

}  // namespace

PassDescriptor SetIrVersionPass() {
  return {
      .name = "set_ir_version",
      .summary = "Set the IR version, for a runtime that rejects a newer one.",
      .details =
          "It refuses, naming the feature, if the model needs more. An opset counts as a "
          "feature of the IR version that it was released with.",
      .options = {{.key = "version",
                   .type = OptionType::kInt,
                   .summary = "The IR version.",
                   .required = true,
                   .check = CheckIrVersionIsKnown}},
      .ignores_operators = true,
      .run = SetIrVersion,
  };
}

}  // namespace onnxmill
