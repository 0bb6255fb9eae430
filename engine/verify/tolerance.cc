#include "engine/verify/tolerance.h"

#include <algorithm>
#include <array>

namespace onnxmill {
namespace {

struct Row {
  Rounding rounding;
  double max_error;
  double min_cosine;
  double max_mismatch;
};

// Several times what sound conversions of real models give: docs/performance.md has those figures.
constexpr auto kDefaults = std::to_array<Row>({
    {Rounding::kNone, 1e-4, 0.9999999, 0},
    {Rounding::kFloat16Weights, 0.1, 0.9999, 0.01},
    {Rounding::kFloat16, 0.3, 0.999, 0.02},
    {Rounding::kInt8, 2, 0.98, 0.1},
    {Rounding::kBfloat16, 2, 0.98, 0.1},
    {Rounding::kInt4, 10, 0.8, 0.5},
});

Rounding RoundingOf(DataType type) {
  if (type == DataType::kFloat16) return Rounding::kFloat16;
  if (type == DataType::kBfloat16) return Rounding::kBfloat16;
  if (type == DataType::kBool || InfoOf(type).bits > 8) return Rounding::kNone;
  return InfoOf(type).bits == 8 ? Rounding::kInt8 : Rounding::kInt4;
}

}  // namespace

v1::Tolerance CompleteTolerance(const v1::Tolerance& given, Rounding rounding) {
  const Row& row = *std::ranges::find(kDefaults, rounding, &Row::rounding);
  v1::Tolerance tolerance;
  tolerance.set_max_error(row.max_error);
  tolerance.set_min_cosine(row.min_cosine);
  tolerance.set_max_mismatch(row.max_mismatch);
  tolerance.set_abs_error(0);
  tolerance.MergeFrom(given);
  return tolerance;
}

Rounding RoundingOf(const Model& model) {
  Rounding coarsest = Rounding::kNone;
  model.ForEachTensor([&](const Tensor& tensor) {
    const bool is_weight = tensor.is_big() || InfoOf(tensor.type()).bits == 16;
    if (is_weight) coarsest = std::max(coarsest, RoundingOf(tensor.type()));
  });
  for (const Node& node : model.AllNodes()) {
    if (node.op_type() == "MatMulNBits" && node.Int("bits", 4) < 8) return Rounding::kInt4;
  }
  return coarsest;
}

}  // namespace onnxmill
