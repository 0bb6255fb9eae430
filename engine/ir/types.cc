#include "engine/ir/types.h"

#include <algorithm>
#include <array>

#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"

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

std::optional<ValueType> ValueTypeOf(const onnx::TypeProto& type) {
  using enum ValueType::Holder;
  if (type.has_tensor_type()) {
    const std::optional<DataType> element = ToDataType(type.tensor_type().elem_type());
    return element ? std::optional(ValueType{*element}) : std::nullopt;
  }
  if (type.has_sequence_type()) {
    const std::optional<ValueType> inner = ValueTypeOf(type.sequence_type().elem_type());
    if (inner && inner->is_tensor()) return ValueType{inner->element, kSequence};
  } else if (type.has_optional_type()) {
    const std::optional<ValueType> inner = ValueTypeOf(type.optional_type().elem_type());
    if (inner) return ValueType{inner->element, inner->is_tensor() ? kOptional : kOptionalSequence};
  }
  return std::nullopt;
}

void SetElementType(onnx::TypeProto& type, DataType element) {
  if (auto* tensor = InnerTensor(type)) tensor->set_elem_type(static_cast<int>(element));
}

bool IsComplete(const onnx::TypeProto& type) {
  if (type.has_sequence_type()) return IsComplete(type.sequence_type().elem_type());
  if (type.has_optional_type()) return IsComplete(type.optional_type().elem_type());
  if (type.has_tensor_type()) return type.tensor_type().elem_type() != 0;
  return type.value_case() != onnx::TypeProto::VALUE_NOT_SET;
}

std::optional<int64_t> FixedSize(const DeclaredDim& dim) {
  return dim.has_dim_value() && dim.dim_value() >= 0 ? std::optional(dim.dim_value())
                                                     : std::nullopt;
}

std::string_view SymbolOf(const DeclaredDim& dim) {
  static constexpr auto kNoSymbols = std::to_array<std::string_view>({"?", "*", "-1", "None"});
  const std::string_view name = dim.dim_param();
  return std::ranges::count(kNoSymbols, name) == 0 ? name : "";
}

int64_t EvaluateSymbol(std::string_view symbol,
                       absl::FunctionRef<int64_t(const std::string&)> size_of_name) {
  double sum = 0;
  for (const std::string_view term : absl::StrSplit(symbol, '+')) {
    double product = 1;
    for (const std::string_view factor : absl::StrSplit(term, '*')) {
      int64_t size = 0;
      if (!absl::SimpleAtoi(factor, &size)) size = size_of_name(std::string(factor));
      product *= static_cast<double>(size);
    }
    sum += product;
  }
  return static_cast<int64_t>(std::clamp(sum, 0.0, 1e15));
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

std::string FormatShape(const onnx::TensorShapeProto& shape) {
  const auto append = [](std::string* out, const DeclaredDim& dim) {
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
