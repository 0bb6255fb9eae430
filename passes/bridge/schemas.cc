#include "passes/bridge/schemas.h"

#include "onnx/defs/schema.h"

namespace onnxmill {

std::optional<Schema> Schema::Find(const std::string& op_type, int64_t opset) {
  const onnx::OpSchema* schema = onnx::OpSchemaRegistry::Schema(op_type, static_cast<int>(opset));
  return schema != nullptr ? std::optional(Schema(*schema)) : std::nullopt;
}

int64_t Schema::since_version() const { return schema_->since_version(); }
size_t Schema::max_inputs() const { return schema_->max_input(); }
size_t Schema::max_outputs() const { return schema_->max_output(); }

bool Schema::HasAttribute(const std::string& name) const {
  return schema_->attributes().contains(name);
}

bool Schema::IsDefault(const onnx::AttributeProto& attribute) const {
  const auto known = schema_->attributes().find(attribute.name());
  if (known == schema_->attributes().end() || !attribute.ref_attr_name().empty()) return false;
  const onnx::AttributeProto& usual = known->second.default_value;
  if (usual.has_i()) return attribute.i() == usual.i();
  if (usual.has_f()) return attribute.f() == usual.f();
  return usual.has_s() && attribute.s() == usual.s();
}

}  // namespace onnxmill
