#include "engine/analysis/facts.h"

#include <utility>

namespace onnxmill {

std::optional<ValueType> Facts::value_type() const {
  if (type) return ValueType{*type};
  return container != nullptr ? ValueTypeOf(*container) : std::nullopt;
}

bool Facts::Holds(DataType element) const {
  const std::optional<ValueType> own = value_type();
  return own && own->element == element;
}

void Facts::SetElement(DataType element) {
  if (type) {
    type = element;
    return;
  }
  const auto changed = std::make_shared<onnx::TypeProto>(*container);
  SetElementType(*changed, element);
  container = changed;
}

std::optional<int64_t> Facts::size(int64_t axis) const {
  if (axis < 0) axis += rank().value_or(0);
  return axis >= 0 && axis < rank() ? (*dims)[axis].number() : std::nullopt;
}

void Facts::ForgetShape() {
  if (const std::optional<ValueType> own = value_type()) *this = FactsOf(*own);
}

Facts FactsOf(const Tensor& tensor, ConstantReader& reader) {
  Facts facts = {.type = tensor.type()};
  if (tensor.rank() > kMaxDims) return facts;
  facts.dims.emplace(tensor.dims().begin(), tensor.dims().end());
  if (ElementCount(tensor.dims()) > kMaxDims) return facts;
  if (const std::optional<Ints> ints = reader.Take(tensor.ReadInts())) {
    facts.content.emplace(ints->begin(), ints->end());
  }
  return facts;
}

Facts FactsOf(ValueType type) {
  using enum ValueType::Holder;
  if (type.is_tensor()) return {.type = type.element};
  const auto container = std::make_shared<onnx::TypeProto>();
  onnx::TypeProto* inner = container.get();
  if (type.holder != kSequence) inner = inner->mutable_optional_type()->mutable_elem_type();
  if (type.holder != kOptional) inner = inner->mutable_sequence_type()->mutable_elem_type();
  inner->mutable_tensor_type()->set_elem_type(static_cast<int>(type.element));
  return {.container = container};
}

Facts FactsOf(const onnx::TypeProto& type, absl::FunctionRef<Dim(const DeclaredDim&)> symbol) {
  if (!IsComplete(type)) return {};
  if (!type.has_tensor_type()) {
    // The tensors in a sequence may differ in a size that has one name.
    const auto container = std::make_shared<onnx::TypeProto>(type);
    if (onnx::TensorShapeProto* shape = MutableShape(*container)) {
      for (DeclaredDim& dim : *shape->mutable_dim()) {
        if (!FixedSize(dim)) dim.clear_value();
      }
    }
    return {.container = container};
  }
  Facts facts = {.type = ToDataType(type.tensor_type().elem_type())};
  const onnx::TensorShapeProto* shape = ShapeOf(&type);
  if (!facts.type || shape == nullptr || shape->dim_size() > kMaxDims) return facts;
  facts.dims.emplace().reserve(shape->dim_size());
  for (const DeclaredDim& dim : shape->dim()) {
    facts.dims->push_back(FixedSize(dim) ? dim.dim_value() : symbol(dim));
  }
  return facts;
}

onnx::TypeProto ToProto(const Facts& facts) {
  onnx::TypeProto type = facts.container != nullptr ? *facts.container : onnx::TypeProto();
  if (facts.type) type.mutable_tensor_type()->set_elem_type(static_cast<int>(*facts.type));
  if (!facts.type || !facts.dims) return type;
  onnx::TensorShapeProto& shape = *type.mutable_tensor_type()->mutable_shape();
  for (const Dim dim : *facts.dims) {
    if (dim.is_number()) shape.add_dim()->set_dim_value(*dim.number());
    if (!dim.is_number()) shape.add_dim()->set_dim_param(absl::StrCat(dim.id()));
  }
  return type;
}

std::optional<Tensor> KnownTensor(const Facts& facts) {
  const std::optional<std::vector<int64_t>> ints = facts.ints();
  if (!ints) return std::nullopt;
  std::string bytes;
  for (const int64_t& number : *ints) {
    bytes.append(reinterpret_cast<const char*>(&number), RawSize(*facts.type, 1));
  }
  return Tensor(*facts.type, *facts.fixed_dims(), MemoryPayload(std::move(bytes)));
}

}  // namespace onnxmill
