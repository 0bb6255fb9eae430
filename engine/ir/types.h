// Reading and printing the types that a model declares.

#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "engine/ir/tensor.h"

namespace onnxmill {

// A type without its shape: that of a tensor, or of what holds tensors.
struct ValueType {
  enum class Holder : uint8_t { kTensor, kSequence, kOptional, kOptionalSequence };

  DataType element;
  Holder holder = Holder::kTensor;

  bool is_tensor() const { return holder == Holder::kTensor; }
  bool operator==(const ValueType&) const = default;
};

// Empty for a map, a sparse tensor and an incomplete type.
std::optional<ValueType> ValueTypeOf(const onnx::TypeProto& type);
// For a type that has a ValueType.
void SetElementType(onnx::TypeProto& type, DataType element);
// False for a shape without an element type, which ONNX Runtime would refuse.
bool IsComplete(const onnx::TypeProto& type);

using DeclaredDim = onnx::TensorShapeProto::Dimension;

// Empty for a symbol, and for the -1 that some exporters write for "any size".
std::optional<int64_t> FixedSize(const DeclaredDim& dim);
// The name of a dynamic size. Empty also for what exporters write in place of one, such as "?".
std::string_view SymbolOf(const DeclaredDim& dim);
// The size that a symbol stands for, given the size of each name in it. Exporters write sums and
// products, such as "past_length+1" and "2*height".
int64_t EvaluateSymbol(std::string_view symbol,
                       absl::FunctionRef<int64_t(const std::string&)> size_of_name);

// Both take null. A negative `axis` counts from the end.
const onnx::TensorShapeProto* ShapeOf(const onnx::TypeProto* type);
std::optional<int64_t> DimOf(const onnx::TensorShapeProto* shape, int64_t axis);

// The shape of a tensor, or of the tensors in a sequence or an optional; null if there is none.
onnx::TensorShapeProto* MutableShape(onnx::TypeProto& type);
void ClearShape(onnx::TypeProto& type);

// Such as "float32[batch,3,224,224]" or "sequence<map<int64,float32>>". Not yet printable.
std::string FormatType(const onnx::TypeProto& type);
std::string FormatType(const Tensor& tensor);
std::string FormatShape(const onnx::TensorShapeProto& shape);

}  // namespace onnxmill
