// Which weights of a model are stored as integers, and in which form.

#pragma once

#include <vector>

#include "engine/rewrite/edit_context.h"
#include "engine/rewrite/type_plan.h"
#include "passes/quantization/quantized_forms.h"

namespace onnxmill {

struct WeightSettings {
  int bits;
  uint64_t block_size;  // 0 means a scale for each channel.
  bool symmetric;
  bool for_runtime;
  int accuracy_level = 0;
  KeptNodes wide;  // The nodes whose weights get 8 bits.
};

// It counts those that it leaves, by the reason.
std::vector<QuantizedWeight> FindWeights(const Model& model, const WeightSettings& settings,
                                         const KeptNodes& kept, EditContext& context);

// One result for each weight, as QuantizeMatrices gives.
using Quantizer = absl::FunctionRef<absl::StatusOr<std::vector<std::optional<QuantizedMatrix>>>(
    std::span<const QuantizedWeight>)>;
absl::StatusOr<std::vector<std::optional<QuantizedMatrix>>> RoundToNearest(
    std::span<const QuantizedWeight> weights, EditContext& context);

absl::Status StoreWeights(Model& model, const std::vector<QuantizedWeight>& weights,
                          const WeightSettings& settings, Quantizer quantize, EditContext& context);

// Gives the tables that only Gathers read 8 bits, with a scale for each row.
absl::Status QuantizeTables(Model& model, const KeptNodes& kept, EditContext& context);

}  // namespace onnxmill
