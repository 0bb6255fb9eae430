// Reads floats of any width as doubles.

#pragma once

#include <algorithm>
#include <span>
#include <vector>

#include "engine/ir/tensor.h"
#include "engine/tensor/float_cast.h"

namespace onnxmill {

inline bool IsReal(const Tensor& tensor) {
  return tensor.type() == DataType::kDouble || FloatFormat::Of(tensor.type()) != nullptr;
}

inline absl::Status ReadReals(const Tensor& tensor, uint64_t first, std::span<double> values) {
  if (tensor.type() == DataType::kDouble) {
    return tensor.payload()->Read(first * sizeof(double),
                                  {reinterpret_cast<char*>(values.data()), values.size_bytes()});
  }
  std::vector<float> floats(values.size());
  ABSL_RETURN_IF_ERROR(FloatFormat::Of(tensor.type())->Read(*tensor.payload(), first, floats));
  std::ranges::copy(floats, values.begin());
  return absl::OkStatus();
}

}  // namespace onnxmill
