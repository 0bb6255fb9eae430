#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "absl/container/node_hash_map.h"
#include "passes/ir/value.h"

namespace onnxmill {

// What is known of the types of a model's values. Each query takes null, as an omitted input is.
class ValueTypes {
 public:
  void Set(const Value& value, onnx::TypeProto type) { types_[&value] = std::move(type); }

  // Null if not even the element type is known.
  const onnx::TypeProto* Of(const Value* value) const;
  std::optional<DataType> ElementType(const Value* value) const;
  // Null if the rank is not known.
  const onnx::TensorShapeProto* Shape(const Value* value) const;
  std::optional<int64_t> Rank(const Value* value) const;
  // A negative `axis` counts from the end.
  std::optional<int64_t> Dim(const Value* value, int64_t axis) const;

 private:
  absl::node_hash_map<const Value*, onnx::TypeProto> types_;
};

// Empty for a symbol, and for the -1 that some exporters write for "any size".
inline std::optional<int64_t> FixedSize(const onnx::TensorShapeProto::Dimension& dim) {
  return dim.has_dim_value() && dim.dim_value() >= 0 ? std::optional(dim.dim_value())
                                                     : std::nullopt;
}

// Both take null. A negative `axis` counts from the end.
const onnx::TensorShapeProto* ShapeOf(const onnx::TypeProto* type);
std::optional<int64_t> DimOf(const onnx::TensorShapeProto* shape, int64_t axis);

// The shape of a tensor, or of the tensors in a sequence or an optional; null if there is none.
onnx::TensorShapeProto* MutableShape(onnx::TypeProto& type);
void ClearShape(onnx::TypeProto& type);

// Whether dimensions that share this dim_param are the same size.
bool IsSymbol(std::string_view dim_param);

// Such as "float32[batch,3,224,224]" or "sequence<map<int64,float32>>". Not yet printable.
std::string FormatType(const onnx::TypeProto& type);
std::string FormatType(const Tensor& tensor);
std::string FormatShape(const onnx::TensorShapeProto& shape);

}  // namespace onnxmill
