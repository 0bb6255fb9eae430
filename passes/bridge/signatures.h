// Which types an operator takes and gives: ONNX's operators by their schemas, and ONNX Runtime's
// own by a table generated from its.

#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/node_hash_map.h"
#include "passes/ir/model.h"

namespace onnxmill {

// A type without its shape, for a tensor or what holds tensors.
struct Kind {
  enum class Holder : uint8_t { kTensor, kSequence, kOptional, kOptionalSequence };

  DataType element;
  Holder holder = Holder::kTensor;

  bool is_tensor() const { return holder == Holder::kTensor; }
  bool operator==(const Kind&) const = default;
};

struct Parameter {
  // Parameters with the same variable have the same type, unless they are not `is_uniform`.
  std::string variable;
  // Those that have a Kind. ONNX Runtime's operators list their floating-point tensors alone.
  std::vector<Kind> kinds;
  bool has_other_types = false;
  bool is_uniform = true;

  bool Allows(Kind kind) const;
};

struct Signature {
  std::vector<Parameter> inputs;
  std::vector<Parameter> outputs;
};

// The parameter for entry `index` of a node's inputs or outputs. The last one stands for any more.
const Parameter* ParameterAt(const std::vector<Parameter>& parameters, size_t index);

// The signatures at one model's opsets.
class Signatures {
 public:
  explicit Signatures(const Model& model) : model_(&model) {}

  // Null for an operator that is not known.
  const Signature* Of(const Node& node);

 private:
  const Model* model_;
  absl::node_hash_map<std::pair<std::string, std::string>, std::optional<Signature>> known_;
};

}  // namespace onnxmill
