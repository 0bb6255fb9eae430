// Reads floats of any width as doubles.

#pragma once

#include <algorithm>
#include <span>
#include <vector>

#include "absl/status/status_macros.h"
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

// Calls `visit(expected, actual)` for each pair of real values.
template <typename Visit>
absl::Status ForEachReal(std::span<const Tensor> expected, std::span<const Tensor> actual,
                         Visit visit) {
  constexpr uint64_t kBlockValues = 16'384;
  std::vector<double> ours;
  std::vector<double> theirs;
  for (size_t part = 0; part < expected.size(); ++part) {
    const uint64_t count = IsReal(expected[part]) ? *ElementCount(expected[part].dims()) : 0;
    for (uint64_t first = 0; first < count; first += kBlockValues) {
      ours.resize(std::min(kBlockValues, count - first));
      theirs.resize(ours.size());
      ABSL_RETURN_IF_ERROR(ReadReals(expected[part], first, ours));
      if (!actual.empty()) ABSL_RETURN_IF_ERROR(ReadReals(actual[part], first, theirs));
      for (size_t i = 0; i < ours.size(); ++i) visit(ours[i], theirs[i]);
    }
  }
  return absl::OkStatus();
}

}  // namespace onnxmill
