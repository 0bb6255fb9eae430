// Fails on a model that is not valid. Without it, a fault that the input already had is a warning.

#include "engine/onnx/checker.h"
#include "passes/pass.h"

namespace onnxmill {
namespace {

absl::Status Check(Model& model, PassContext& context) {
  ABSL_ASSIGN_OR_RETURN(const std::vector<Fault> faults, FindFaults(model));
  if (!faults.empty()) {
    return Error(Reason::kCheckFailed, "the model fails ONNX's full check: ", Summarize(faults));
  }
  context.NoteProvedValid();
  return absl::OkStatus();
}

}  // namespace

PassDescriptor CheckPass() {
  return {
      .name = "check",
      .summary = "Fail unless the model passes ONNX's full check.",
      .details =
          "Every result is checked anyway, but a fault that the input already had is then "
          "only a warning. Operators that ONNX does not know, such as ONNX Runtime's own, "
          "are not faults, and the nodes after them are still checked. At the start of a chain it "
          "judges the input as it came, before any repair.",
      .judges_input = true,
      .run = Check,
  };
}

}  // namespace onnxmill
