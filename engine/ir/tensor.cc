#include "engine/ir/tensor.h"

#include <algorithm>
#include <array>
#include <utility>

#include "engine/tensor/float_cast.h"
#include "files/onnx_fields.h"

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

constexpr uint64_t kMaxListBytes = kMiB;

// Empty if a value changes on its way.
template <typename Stored, typename Wanted>
absl::StatusOr<std::optional<std::vector<Wanted>>> ReadAs(const Payload& payload) {
  if (payload.size() > kMaxListBytes) return std::nullopt;
  std::vector<Stored> stored(payload.size() / sizeof(Stored));
  ABSL_RETURN_IF_ERROR(payload.Read(0, {reinterpret_cast<char*>(stored.data()), payload.size()}));
  std::vector<Wanted> wanted(stored.begin(), stored.end());
  if (sizeof(Wanted) < sizeof(Stored) && !std::ranges::equal(wanted, stored)) return std::nullopt;
  return wanted;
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

Tensor Tensor::IntList(std::span<const int64_t> values) {
  return OfInts(values, std::array{std::ssize(values)});
}

Tensor Tensor::FloatList(std::span<const float> values) {
  return OfFloats(values, std::array{std::ssize(values)});
}

std::optional<Tensor> Tensor::Scalar(DataType type, float value) {
  Tensor single = OfFloats(std::array{value}, {});
  if (type == DataType::kFloat) return single;
  if (type == DataType::kFloat16) return single.AsFloats(type);
  if (type == DataType::kDouble) {
    return single.With(type, PayloadOf<double>(std::array<double, 1>{value}));
  }
  return std::nullopt;
}

absl::StatusOr<std::optional<Ints>> Tensor::ReadInts() const {
  if (type() == DataType::kInt64) return ReadAs<int64_t, int64_t>(*payload_);
  if (type() == DataType::kInt32) return ReadAs<int32_t, int64_t>(*payload_);
  if (type() == DataType::kBool) return ReadAs<uint8_t, int64_t>(*payload_);
  return std::nullopt;
}

absl::StatusOr<std::optional<Floats>> Tensor::ReadFloats() const {
  if (type() == DataType::kFloat) return ReadAs<float, float>(*payload_);
  if (type() == DataType::kDouble) return ReadAs<double, float>(*payload_);
  if (type() != DataType::kFloat16 || byte_size() > kMaxListBytes) return std::nullopt;
  Floats floats(byte_size() / 2);
  ABSL_RETURN_IF_ERROR(FloatFormat::Of(type())->Read(*payload_, 0, floats));
  return floats;
}

bool Tensor::is_big() const { return byte_size() >= kBigTensorBytes; }

Tensor Tensor::With(DataType type, PayloadPtr payload) const {
  onnx::TensorProto header = *header_;
  ClearContent(header);
  header.clear_name();
  header.set_data_type(static_cast<int>(type));
  return {std::move(header), std::move(payload)};
}

Tensor Tensor::AsFloats(DataType type) const {
  return With(type, FloatCastPayload(payload_, this->type(), type));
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
