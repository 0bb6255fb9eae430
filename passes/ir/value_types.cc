#include "passes/ir/value_types.h"

#include <algorithm>
#include <array>

#include "absl/strings/str_join.h"

namespace onnxmill {
namespace {

std::string_view ElementName(int number) {
  const std::optional<DataType> type = ToDataType(number);
  return type ? InfoOf(*type).name : "?";
}

onnx::TypeProto::Tensor* InnerTensor(onnx::TypeProto& type) {
  if (type.has_sequence_type()) {
    return InnerTensor(*type.mutable_sequence_type()->mutable_elem_type());
  }
  if (type.has_optional_type()) {
    return InnerTensor(*type.mutable_optional_type()->mutable_elem_type());
  }
  return type.has_tensor_type() ? type.mutable_tensor_type() : nullptr;
}

}  // namespace

const onnx::TypeProto* ValueTypes::Of(const Value* value) const {
  const auto found = types_.find(value);
  return found == types_.end() ? nullptr : &found->second;
}

std::optional<DataType> ValueTypes::ElementType(const Value* value) const {
  const onnx::TypeProto* type = Of(value);
  return type != nullptr ? ToDataType(type->tensor_type().elem_type()) : std::nullopt;
}

const onnx::TensorShapeProto* ValueTypes::Shape(const Value* value) const {
  return ShapeOf(Of(value));
}

std::optional<int64_t> ValueTypes::Rank(const Value* value) const {
  const onnx::TensorShapeProto* shape = Shape(value);
  return shape != nullptr ? std::optional<int64_t>(shape->dim_size()) : std::nullopt;
}

std::optional<int64_t> ValueTypes::Dim(const Value* value, int64_t axis) const {
  return DimOf(Shape(value), axis);
}

const onnx::TensorShapeProto* ShapeOf(const onnx::TypeProto* type) {
  return type != nullptr && type->tensor_type().has_shape() ? &type->tensor_type().shape()
                                                            : nullptr;
}

std::optional<int64_t> DimOf(const onnx::TensorShapeProto* shape, int64_t axis) {
  const int64_t rank = shape != nullptr ? shape->dim_size() : 0;
  if (axis < -rank || axis >= rank) return std::nullopt;
  const auto& dim = shape->dim(static_cast<int>(axis < 0 ? axis + rank : axis));
  return dim.has_dim_value() ? std::optional(dim.dim_value()) : std::nullopt;
}

onnx::TensorShapeProto* MutableShape(onnx::TypeProto& type) {
  onnx::TypeProto::Tensor* tensor = InnerTensor(type);
  return tensor != nullptr && tensor->has_shape() ? tensor->mutable_shape() : nullptr;
}

void ClearShape(onnx::TypeProto& type) {
  if (onnx::TypeProto::Tensor* tensor = InnerTensor(type)) tensor->clear_shape();
}

bool IsSymbol(std::string_view dim_param) {
  // Some exporters write one of these for every unknown size, which ties nothing together.
  static constexpr auto kNoSymbols = std::to_array<std::string_view>({"", "?", "*", "-1", "None"});
  return std::ranges::count(kNoSymbols, dim_param) == 0;
}

std::string FormatShape(const onnx::TensorShapeProto& shape) {
  const auto append = [](std::string* out, const onnx::TensorShapeProto::Dimension& dim) {
    if (dim.has_dim_value()) return absl::StrAppend(out, dim.dim_value());
    out->append(dim.dim_param().empty() ? "?" : dim.dim_param());
  };
  return absl::StrCat("[", absl::StrJoin(shape.dim(), ",", append), "]");
}

std::string FormatType(const onnx::TypeProto& type) {
  const auto format_tensor = [](const auto& tensor) {
    return absl::StrCat(ElementName(tensor.elem_type()),
                        tensor.has_shape() ? FormatShape(tensor.shape()) : "");
  };
  switch (type.value_case()) {
    case onnx::TypeProto::kTensorType:
      return format_tensor(type.tensor_type());
    case onnx::TypeProto::kSparseTensorType:
      return absl::StrCat("sparse<", format_tensor(type.sparse_tensor_type()), ">");
    case onnx::TypeProto::kSequenceType:
      return absl::StrCat("sequence<", FormatType(type.sequence_type().elem_type()), ">");
    case onnx::TypeProto::kOptionalType:
      return absl::StrCat("optional<", FormatType(type.optional_type().elem_type()), ">");
    case onnx::TypeProto::kMapType:
      return absl::StrCat("map<", ElementName(type.map_type().key_type()), ",",
                          FormatType(type.map_type().value_type()), ">");
    case onnx::TypeProto::kOpaqueType:
      return absl::StrCat("opaque<", type.opaque_type().name(), ">");
    default:
      return "?";
  }
}

std::string FormatType(const Tensor& tensor) {
  return absl::StrCat(InfoOf(tensor.type()).name, "[", absl::StrJoin(tensor.dims(), ","), "]");
}

}  // namespace onnxmill
