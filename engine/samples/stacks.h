// Finds the samples in arrays that were saved with more or fewer axes or rows than a model takes.

#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "engine/samples/model_inputs.h"
#include "engine/samples/npy.h"

namespace onnxmill {

// Each sample has `each` of an array's `total` rows. With one row, all samples share the array.
struct Rows {
  Ints dims;  // Of one sample.
  int64_t total = 1;
  int64_t each = 1;
  int64_t last = 0;  // If the last sample has more rows than `each`, which overlap with the others.

  int64_t samples() const { return (total + each - 1) / each; }
  // If the rows do not come out even, the last sample overlaps the one before it.
  Tensor Of(const Tensor& array, int64_t sample) const;
};

// What becomes of a batch that the model takes whole.
enum class Batches : uint8_t {
  kStay,
  // One of four rows or more is cut. Its last sample stays a batch, to show what rows do to each
  // other.
  kAreStacks,
  kAreRows,  // Each row is a sample.
};

struct ArrayForInput {
  const SavedArray* array;
  std::vector<ModelInput> forms;  // The input. One that takes pixels has a second form.
};

// For the arrays of one file or folder. An array that fits in no way is left as it is.
absl::StatusOr<std::vector<Rows>> FindRows(std::span<const ArrayForInput> arrays, Batches batches);

}  // namespace onnxmill
