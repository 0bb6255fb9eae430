// What ONNX says about its operators.

#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "engine/ir/node.h"
#include "engine/operators/signatures.h"
#include "onnx/onnx_pb.h"

namespace onnx {
class OpSchema;
}

namespace onnxmill {

// One version of one operator.
class Schema {
 public:
  // The version that applies at `opset`, if the operator exists there.
  static std::optional<Schema> Find(const std::string& op_type, int64_t opset,
                                    const std::string& domain = "");
  // The same, at the opset of the node's graph.
  static std::optional<Schema> Of(const Node& node);

  int64_t since_version() const;
  Signature signature() const;
  size_t max_inputs() const;
  size_t max_outputs() const;
  bool HasAttribute(const std::string& name) const;
  // Null if it has none.
  const onnx::AttributeProto* DefaultOf(const std::string& name) const;
  // Whether leaving the attribute out would mean the same.
  bool IsDefault(const onnx::AttributeProto& attribute) const;

 private:
  friend class LoneNode;

  explicit Schema(const onnx::OpSchema& schema) : schema_(&schema) {}

  const onnx::OpSchema* schema_;
};

}  // namespace onnxmill
