#include "engine/onnx/schemas.h"

#include "absl/strings/ascii.h"
#include "absl/strings/strip.h"
#include "engine/ir/graph.h"
#include "onnx/defs/schema.h"

namespace onnxmill {
namespace {

// Such as "optional(seq(tensor(float)))".
std::optional<ValueType> ParseValueType(std::string_view text) {
  using enum ValueType::Holder;
  const bool is_optional = absl::ConsumePrefix(&text, "optional(");
  const bool is_sequence = absl::ConsumePrefix(&text, "seq(");
  onnx::TensorProto::DataType number{};
  if (!absl::ConsumePrefix(&text, "tensor(") ||
      !onnx::TensorProto::DataType_Parse(absl::AsciiStrToUpper(text.substr(0, text.find(')'))),
                                         &number)) {
    return std::nullopt;
  }
  if (is_optional) {
    return ValueType{static_cast<DataType>(number), is_sequence ? kOptionalSequence : kOptional};
  }
  return ValueType{static_cast<DataType>(number), is_sequence ? kSequence : kTensor};
}

std::vector<Parameter> FromSchema(const std::vector<onnx::OpSchema::FormalParameter>& formals) {
  std::vector<Parameter> parameters;
  for (const onnx::OpSchema::FormalParameter& formal : formals) {
    Parameter& parameter = parameters.emplace_back(formal.GetTypeStr());
    parameter.is_uniform = formal.GetIsHomogeneous();
    for (const onnx::DataType& type : formal.GetTypes()) {
      const std::optional<ValueType> parsed = ParseValueType(*type);
      if (parsed) parameter.types.push_back(*parsed);
      parameter.has_other_types |= !parsed;
    }
  }
  return parameters;
}

}  // namespace

std::optional<Schema> Schema::Find(const std::string& op_type, int64_t opset,
                                   const std::string& domain) {
  const onnx::OpSchema* schema = onnx::OpSchemaRegistry::Schema(
      op_type, static_cast<int>(opset), IsDefaultDomain(domain) ? "" : domain);
  return schema != nullptr ? std::optional(Schema(*schema)) : std::nullopt;
}

std::optional<Schema> Schema::Of(const Node& node) {
  return Find(node.op_type(), node.graph().opset(node.domain()), node.domain());
}

Signature Schema::signature() const {
  return {FromSchema(schema_->inputs()), FromSchema(schema_->outputs())};
}

int64_t Schema::since_version() const { return schema_->since_version(); }
size_t Schema::max_inputs() const { return schema_->max_input(); }
size_t Schema::max_outputs() const { return schema_->max_output(); }

bool Schema::HasAttribute(const std::string& name) const {
  return schema_->attributes().contains(name);
}

const onnx::AttributeProto* Schema::DefaultOf(const std::string& name) const {
  const auto known = schema_->attributes().find(name);
  const bool has_one =
      known != schema_->attributes().end() && known->second.default_value.has_type();
  return has_one ? &known->second.default_value : nullptr;
}

bool Schema::IsDefault(const onnx::AttributeProto& attribute) const {
  const onnx::AttributeProto* usual = DefaultOf(attribute.name());
  if (usual == nullptr || !attribute.ref_attr_name().empty()) return false;
  if (usual->has_i()) return attribute.i() == usual->i();
  if (usual->has_f()) return attribute.f() == usual->f();
  return usual->has_s() && attribute.s() == usual->s();
}

}  // namespace onnxmill
