#include "passes/ir/tensor.h"

#include <utility>

#include "passes/wire/onnx_fields.h"

namespace onnxmill {
namespace {

onnx::TensorProto MakeHeader(DataType type, std::span<const int64_t> dims) {
  onnx::TensorProto header;
  header.set_data_type(static_cast<int>(type));
  header.mutable_dims()->Assign(dims.begin(), dims.end());
  return header;
}

template <typename Element>
PayloadPtr PayloadOf(std::span<const Element> values) {
  return MemoryPayload({reinterpret_cast<const char*>(values.data()), values.size_bytes()});
}

}  // namespace

Tensor::Tensor(DataType type, std::span<const int64_t> dims, PayloadPtr payload)
    : Tensor(MakeHeader(type, dims), std::move(payload)) {}

Tensor::Tensor(onnx::TensorProto header, PayloadPtr payload)
    : header_(std::make_shared<onnx::TensorProto>(std::move(header))),
      payload_(std::move(payload)) {}

Tensor Tensor::OfInts(std::span<const int64_t> values, std::span<const int64_t> dims) {
  return {DataType::kInt64, dims, PayloadOf(values)};
}

Tensor Tensor::OfFloats(std::span<const float> values, std::span<const int64_t> dims) {
  return {DataType::kFloat, dims, PayloadOf(values)};
}

bool Tensor::is_big() const { return byte_size() >= kBigTensorBytes; }

Tensor Tensor::With(DataType type, PayloadPtr payload) const {
  onnx::TensorProto header = *header_;
  ClearContent(header);
  header.clear_name();
  header.set_data_type(static_cast<int>(type));
  return {std::move(header), std::move(payload)};
}

absl::Status Tensor::WriteInline(onnx::TensorProto& proto) const {
  proto = *header_;
  if (byte_size() == 0 || HasTypedContent(proto)) return absl::OkStatus();
  ABSL_ASSIGN_OR_RETURN(*proto.mutable_raw_data(), payload_->ReadAll());
  return absl::OkStatus();
}

bool HasTypedContent(const onnx::TensorProto& proto) {
  return !proto.float_data().empty() || !proto.int32_data().empty() ||
         !proto.int64_data().empty() || !proto.double_data().empty() ||
         !proto.uint64_data().empty();
}

void ClearContent(onnx::TensorProto& proto) {
  proto.clear_raw_data();
  proto.clear_float_data();
  proto.clear_int32_data();
  proto.clear_int64_data();
  proto.clear_double_data();
  proto.clear_uint64_data();
}

}  // namespace onnxmill
