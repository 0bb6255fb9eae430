// Which weights of a model are stored as integers, and in which form.

#pragma once

#include <optional>
#include <span>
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

// Weights that have the same bytes and are read alike. They are rounded once, and go on sharing.
struct SharedWeight {
  std::vector<QuantizedWeight> holders;
  // Empty before it is rounded, and if its values are out of range.
  std::optional<QuantizedMatrix> matrix;
  // What it alone does to the model's outputs at the narrower width, where that was measured.
  std::optional<double> harm;

  const QuantizeJob& job() const { return holders.front().job; }
};

// A kept table that other layers read too gets a value of its own, so that theirs can be quantized.
// Returns how many did.
int64_t UntieKeptTables(Model& model, const KeptNodes& kept);

// It counts those that it leaves, by the reason.
std::vector<SharedWeight> FindWeights(const Model& model, const WeightSettings& settings,
                                      const KeptNodes& kept, EditContext& context);

// The same at 8 bits, and not yet rounded.
SharedWeight Widened(SharedWeight weight, const WeightSettings& settings);

// Rounds those that have no matrix yet.
absl::Status RoundToNearest(std::span<SharedWeight> weights, EditContext& context);

void StoreWeights(Model& model, std::span<const SharedWeight> weights,
                  const WeightSettings& settings, EditContext& context);

// A copy of the model in which these weights, which are rounded, are stored.
absl::StatusOr<Model> CopyWith(const Model& model, std::span<const SharedWeight> weights,
                               const WeightSettings& settings, Spill& spill);

// Gives the tables that only Gathers read 8 bits, with a scale for each row.
absl::Status QuantizeTables(Model& model, const KeptNodes& kept, EditContext& context);

}  // namespace onnxmill
