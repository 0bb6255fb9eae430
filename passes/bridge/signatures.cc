#include "passes/bridge/signatures.h"

#include <algorithm>
#include <string_view>

#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "onnx/defs/schema.h"
#include "passes/bridge/runtime.h"

namespace onnxmill {
namespace {

// A parameter is VARIABLE:TYPES, where f, h and b are float32, float16 and bfloat16, and o is any
// other type.
struct TableRow {
  std::string_view domain;
  std::string_view op_type;
  std::string_view inputs;
  std::string_view outputs;
};

constexpr TableRow kRuntimeOperators[] = {
#include "passes/bridge/runtime_operators.inc"
    {kProbeDomain, kProbeOperator, "T:fhb", "T:fhb"},
};

std::vector<Parameter> FromTable(std::string_view list) {
  std::vector<Parameter> parameters;
  for (const std::string_view entry : absl::StrSplit(list, ' ', absl::SkipEmpty())) {
    const std::pair<std::string, std::string_view> parts = absl::StrSplit(entry, ':');
    Parameter& parameter = parameters.emplace_back(parts.first);
    for (const char letter : parts.second) {
      if (letter == 'f') parameter.kinds.push_back({DataType::kFloat});
      if (letter == 'h') parameter.kinds.push_back({DataType::kFloat16});
      if (letter == 'b') parameter.kinds.push_back({DataType::kBfloat16});
      parameter.has_other_types |= letter == 'o';
    }
  }
  return parameters;
}

// Such as "optional(seq(tensor(float)))".
std::optional<Kind> ParseKind(std::string_view text) {
  using enum Kind::Holder;
  const bool is_optional = absl::ConsumePrefix(&text, "optional(");
  const bool is_sequence = absl::ConsumePrefix(&text, "seq(");
  onnx::TensorProto::DataType number{};
  if (!absl::ConsumePrefix(&text, "tensor(") ||
      !onnx::TensorProto::DataType_Parse(absl::AsciiStrToUpper(text.substr(0, text.find(')'))),
                                         &number)) {
    return std::nullopt;
  }
  if (is_optional) {
    return Kind{static_cast<DataType>(number), is_sequence ? kOptionalSequence : kOptional};
  }
  return Kind{static_cast<DataType>(number), is_sequence ? kSequence : kTensor};
}

std::vector<Parameter> FromSchema(const std::vector<onnx::OpSchema::FormalParameter>& formals) {
  std::vector<Parameter> parameters;
  for (const onnx::OpSchema::FormalParameter& formal : formals) {
    Parameter& parameter = parameters.emplace_back(formal.GetTypeStr());
    parameter.is_uniform = formal.GetIsHomogeneous();
    for (const onnx::DataType& type : formal.GetTypes()) {
      const std::optional<Kind> kind = ParseKind(*type);
      if (kind) parameter.kinds.push_back(*kind);
      parameter.has_other_types |= !kind;
    }
  }
  return parameters;
}

std::optional<Signature> Find(const Model& model, const std::string& domain,
                              const std::string& op_type) {
  const OpsetImports& imports = model.header().opset_import();
  const auto import = std::ranges::find(imports, domain, &onnx::OperatorSetIdProto::domain);
  const int64_t version =
      domain.empty() ? model.opset() : (import == imports.end() ? 0 : import->version());
  if (const auto* schema =
          onnx::OpSchemaRegistry::Schema(op_type, static_cast<int>(version), domain)) {
    return Signature{FromSchema(schema->inputs()), FromSchema(schema->outputs())};
  }
  for (const TableRow& row : kRuntimeOperators) {
    if (row.domain == domain && row.op_type == op_type) {
      return Signature{FromTable(row.inputs), FromTable(row.outputs)};
    }
  }
  return std::nullopt;
}

}  // namespace

bool Parameter::Allows(Kind kind) const { return std::ranges::find(kinds, kind) != kinds.end(); }

const Parameter* ParameterAt(const std::vector<Parameter>& parameters, size_t index) {
  return parameters.empty() ? nullptr : &parameters[std::min(index, parameters.size() - 1)];
}

const Signature* Signatures::Of(const Node& node) {
  const auto [entry, is_new] =
      known_.try_emplace({IsDefaultDomain(node.domain()) ? "" : node.domain(), node.op_type()});
  if (is_new) entry->second = Find(*model_, entry->first.first, node.op_type());
  return entry->second ? &*entry->second : nullptr;
}

}  // namespace onnxmill
