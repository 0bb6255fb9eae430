#include "engine/operators/signatures.h"

#include <algorithm>
#include <string_view>

#include "absl/strings/str_split.h"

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
#include "engine/operators/runtime_operators.inc"
    {kProbeDomain, kProbeOperator, "T:fhb", "T:fhb"},
};

std::vector<Parameter> FromTable(std::string_view list) {
  std::vector<Parameter> parameters;
  for (const std::string_view entry : absl::StrSplit(list, ' ', absl::SkipEmpty())) {
    const std::pair<std::string, std::string_view> parts = absl::StrSplit(entry, ':');
    Parameter& parameter = parameters.emplace_back(parts.first);
    for (const char letter : parts.second) {
      if (letter == 'f') parameter.types.push_back({DataType::kFloat});
      if (letter == 'h') parameter.types.push_back({DataType::kFloat16});
      if (letter == 'b') parameter.types.push_back({DataType::kBfloat16});
      parameter.has_other_types |= letter == 'o';
    }
  }
  return parameters;
}

}  // namespace

bool Parameter::Allows(ValueType type) const { return std::ranges::count(types, type) > 0; }

const Parameter* ParameterAt(const std::vector<Parameter>& parameters, size_t index) {
  return parameters.empty() ? nullptr : &parameters[std::min(index, parameters.size() - 1)];
}

std::optional<Signature> RuntimeSignature(std::string_view domain, std::string_view op_type) {
  for (const TableRow& row : kRuntimeOperators) {
    if (row.domain == domain && row.op_type == op_type) {
      return Signature{FromTable(row.inputs), FromTable(row.outputs)};
    }
  }
  return std::nullopt;
}

}  // namespace onnxmill
