// What ONNX says about the operators of its default domain.

#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "onnx/onnx_pb.h"

namespace onnx {
class OpSchema;
}

namespace onnxmill {

// One version of one operator.
class Schema {
 public:
  // The version that applies at `opset`, if the operator exists there.
  static std::optional<Schema> Find(const std::string& op_type, int64_t opset);

  int64_t since_version() const;
  size_t max_inputs() const;
  size_t max_outputs() const;
  bool HasAttribute(const std::string& name) const;
  // Whether leaving the attribute out would mean the same.
  bool IsDefault(const onnx::AttributeProto& attribute) const;

 private:
  explicit Schema(const onnx::OpSchema& schema) : schema_(&schema) {}

  const onnx::OpSchema* schema_;
};

}  // namespace onnxmill
