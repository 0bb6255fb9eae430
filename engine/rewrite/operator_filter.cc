#include "engine/rewrite/operator_filter.h"

#include "engine/onnx/call_onnx_api.h"
#include "engine/onnx/schemas.h"

namespace onnxmill {

bool OperatorFilter::RulesOut(const Node& node) const {
  const std::string full = node.full_type();
  if (banned.contains(node.op_type()) || banned.contains(full)) return true;
  if (!allowed || allowed->contains(full)) return false;
  const bool is_standard = Schema::Of(node).has_value();
  if (is_standard && allowed->contains(kStandard)) return false;
  return !allowed->contains(node.op_type()) ||
         (!is_standard && Schema::Find(node.op_type(), KnownOnnxVersions().max_opset));
}

bool OperatorFilter::RulesOut(std::string_view op_type) const {
  return banned.contains(op_type) ||
         (allowed && !allowed->contains(op_type) && !allowed->contains(kStandard));
}

}  // namespace onnxmill
