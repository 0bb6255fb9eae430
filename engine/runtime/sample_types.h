// NumPy saves float64 and int64 unless it is told otherwise, whatever a model takes.

#pragma once

#include <optional>

#include "engine/ir/tensor.h"

namespace onnxmill {

// Whether both are floats, or both integers or booleans.
bool AreOfOneKind(DataType a, DataType b);

// The same numbers in another type, converted as they are read. A read fails with OUT_OF_RANGE at a
// number that the type cannot hold. Empty unless both types are ones that NumPy has, or bfloat16.
std::optional<Tensor> WithNumberType(const Tensor& tensor, DataType type);

}  // namespace onnxmill
