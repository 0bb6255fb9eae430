#include "engine/onnx/newer_opsets.h"

#include <algorithm>
#include <cstdint>

#include "engine/onnx/call_onnx_api.h"

namespace onnxmill {

bool HasNewerMeaning(const Node& node) {
  const int64_t opset = node.graph().opset();
  if (opset < kNewestOpset || !IsDefaultDomain(node.domain())) return false;
  if (node.op_type().starts_with("Scatter") && node.String("reduction", "") == "mean") return true;
  // The window's coefficients were 25/46 and 21/46.
  return opset > kNewestOpset || node.is("HammingWindow");
}

int64_t OpsetToRunAt(const Model& model) {
  const int64_t known = KnownOnnxVersions().max_opset;
  // The bundled runtime has all of 28, with the operators and attributes that are new there.
  const bool is_too_new = model.opset() > known + 1;
  return is_too_new && std::ranges::none_of(model.AllNodes(), HasNewerMeaning) ? known
                                                                               : model.opset();
}

void StampAsOlder(onnx::ModelProto& model, int64_t opset) {
  if (model.ir_version() == kNewestIrVersion) model.set_ir_version(onnx::IR_VERSION);
  const auto lower = [&](OpsetImports& imports) {
    for (onnx::OperatorSetIdProto& import : imports) {
      if (IsDefaultDomain(import.domain())) import.set_version(std::min(import.version(), opset));
    }
  };
  lower(*model.mutable_opset_import());
  for (onnx::FunctionProto& function : *model.mutable_functions()) {
    lower(*function.mutable_opset_import());
  }
}

}  // namespace onnxmill
