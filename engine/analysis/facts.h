// What holds for one value on every run.

#pragma once

#include <cstdint>
#include <memory>
#include <optional>

#include "engine/analysis/constant_reader.h"
#include "engine/analysis/dim.h"
#include "engine/ir/types.h"

namespace onnxmill {

// Neither a rank nor a content that is followed is longer.
inline constexpr int64_t kMaxDims = 64;

struct Facts {
  // These three are of a tensor, and empty for anything else.
  std::optional<DataType> type;
  std::optional<Dims> dims;
  // The elements of a small int64, int32 or bool tensor, whose dims are then all numbers.
  std::optional<Dims> content;
  // The type of a sequence, an optional or a map. Sizes in it are numbers, or not known.
  std::shared_ptr<const onnx::TypeProto> container;
  // For a value without a type: whether it is at least known to hold no floating-point number.
  bool is_never_float = false;

  bool has_type() const { return type || container != nullptr; }
  bool is_unknown() const { return !has_type() && !is_never_float; }
  std::optional<ValueType> value_type() const;
  // Whether it is a tensor of `element`, or holds such tensors.
  bool Holds(DataType element) const;
  // For a value that has a value_type().
  void SetElement(DataType element);

  std::optional<int64_t> rank() const {
    return dims ? std::optional(std::ssize(*dims)) : std::nullopt;
  }
  // Empty unless it is a number. A negative `axis` counts from the end.
  std::optional<int64_t> size(int64_t axis) const;
  std::optional<Ints> fixed_dims() const { return dims ? Numbers(*dims) : std::nullopt; }
  std::optional<Ints> ints() const { return content ? Numbers(*content) : std::nullopt; }

  // Leaves only the type.
  void ForgetShape();
};

Facts FactsOf(const Tensor& tensor, ConstantReader& reader);
Facts FactsOf(ValueType type);
// `symbol` gives the size for each dimension that is not a number.
Facts FactsOf(const onnx::TypeProto& type, absl::FunctionRef<Dim(const DeclaredDim&)> symbol);

// For libonnx, to which an expression is a symbol that is named by its id.
onnx::TypeProto ToProto(const Facts& facts);

// The tensor that `facts` describe in full, if they do.
std::optional<Tensor> KnownTensor(const Facts& facts);

}  // namespace onnxmill
