// Which types an operator takes and gives. ONNX's schemas say that for its operators; for ONNX
// Runtime's own, a table does that is generated from ONNX Runtime.

#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "engine/ir/types.h"

namespace onnxmill {

// An operator of our own, which passes a tensor on after showing it to the caller of ONNX Runtime.
inline constexpr char kProbeDomain[] = "onnxmill";
inline constexpr char kProbeOperator[] = "Probe";

struct Parameter {
  // Parameters with the same variable have the same type, unless they are not `is_uniform`.
  std::string variable;
  // ONNX Runtime's operators list their floating-point tensors alone.
  std::vector<ValueType> types;
  bool has_other_types = false;
  bool is_uniform = true;

  bool Allows(ValueType type) const;
};

struct Signature {
  std::vector<Parameter> inputs;
  std::vector<Parameter> outputs;
};

// The parameter for entry `index` of a node's inputs or outputs. The last one stands for any more.
const Parameter* ParameterAt(const std::vector<Parameter>& parameters, size_t index);

// Empty unless it is one of ONNX Runtime's own operators.
std::optional<Signature> RuntimeSignature(std::string_view domain, std::string_view op_type);

}  // namespace onnxmill
