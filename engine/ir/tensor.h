#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "engine/tensor/data_type.h"
#include "engine/tensor/payload.h"
#include "onnx/onnx_pb.h"

namespace onnxmill {

using Ints = std::vector<int64_t>;
using Floats = std::vector<float>;

// A stored tensor. Immutable and cheap to copy. Its payload always has the size that its type and
// dimensions call for.
class Tensor {
 public:
  Tensor(DataType type, std::span<const int64_t> dims, PayloadPtr payload);
  // `header` is the tensor as it was read, less raw_data and any reference to external data.
  // Strings and small typed fields stay in it, and are written back from there.
  Tensor(onnx::TensorProto header, PayloadPtr payload);

  static Tensor OfInts(std::span<const int64_t> values, std::span<const int64_t> dims);
  static Tensor OfFloats(std::span<const float> values, std::span<const int64_t> dims);
  static Tensor IntList(std::span<const int64_t> values);
  static Tensor FloatList(std::span<const float> values);

  // Empty unless `type` is float16, float32 or float64.
  static std::optional<Tensor> Scalar(DataType type, float value);

  DataType type() const { return static_cast<DataType>(header_->data_type()); }
  std::span<const int64_t> dims() const { return {header_->dims().data(), rank()}; }
  size_t rank() const { return header_->dims_size(); }
  // Empty for strings.
  const PayloadPtr& payload() const { return payload_; }
  uint64_t byte_size() const { return payload_->size(); }
  const onnx::TensorProto& header() const { return *header_; }

  // Whether it stays out of memory, and may go into a data file.
  bool is_big() const;

  // A tensor with the same dims, doc string and metadata, but with other content and no name.
  Tensor With(DataType type, PayloadPtr payload) const;
  // The same, with its values cast as they are read. Both types have a FloatFormat.
  Tensor AsFloats(DataType type) const;

  // The values of a short list of parameters. Empty for a long one, for another kind of type,
  // and where the result cannot hold a value exactly.
  absl::StatusOr<std::optional<Ints>> ReadInts() const;
  absl::StatusOr<std::optional<Floats>> ReadFloats() const;

  // Fills in a self-contained TensorProto, reading the payload.
  absl::Status WriteInline(onnx::TensorProto& proto) const;

 private:
  std::shared_ptr<const onnx::TensorProto> header_;
  PayloadPtr payload_;
};

struct SparseTensor {
  onnx::SparseTensorProto header;  // Less the two tensors.
  std::optional<Tensor> values;
  std::optional<Tensor> indices;
};

// Whether any of the numeric typed fields (float_data and so on) has an entry.
bool HasTypedContent(const onnx::TensorProto& proto);
// Clears those, and raw_data.
void ClearContent(onnx::TensorProto& proto);

}  // namespace onnxmill
