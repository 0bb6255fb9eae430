// Single nodes, apart from their graph, for libonnx to infer and ONNX Runtime to evaluate.

#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "base/error.h"
#include "engine/onnx/schemas.h"

namespace onnxmill {

// What is known of an input. Without a type, nothing is.
struct LoneInput {
  onnx::TypeProto type;
  std::optional<onnx::TensorProto> data;
};

// A copy of one of ONNX's operators, whose inputs, outputs and attributes are those of its schema.
class LoneNode {
 public:
  // The attribute to take for one of the node's own; null to leave it out.
  using BindAttribute = absl::FunctionRef<const Attribute*(const Attribute&)>;
  // From the name of a subgraph's attribute and the types of its inputs, any of them null, to the
  // types of its outputs; none if they are not known.
  using InferSubgraph = absl::FunctionRef<std::vector<onnx::TypeProto>(
      const std::string&, std::span<const onnx::TypeProto* const>)>;

  // Empty for any other node, and for one that still takes an attribute from a function's caller.
  static absl::StatusOr<std::optional<LoneNode>> Of(
      const Node& node, BindAttribute bind = [](const Attribute& own) { return &own; });

  struct Inferred {
    std::vector<onnx::TypeProto> outputs;
    // Whether libonnx, left to itself, says otherwise.
    bool is_disputed;
  };
  // Empty if the inputs do not suit it.
  std::optional<Inferred> Infer(std::span<const LoneInput> inputs,
                                InferSubgraph infer_subgraph) const;

  // Its inputs and outputs are named by their places. Omitted inputs do not count.
  const onnx::NodeProto& proto() const { return proto_; }
  static std::string InputName(size_t place);
  const Schema& schema() const { return schema_; }

 private:
  explicit LoneNode(Schema schema) : schema_(schema) {}

  Schema schema_;
  onnx::NodeProto proto_;
};

}  // namespace onnxmill
