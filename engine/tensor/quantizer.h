// Rounds matrices to 4 or 8 bits, a tile at a time, with a scale for each group of values.

#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "base/parallel.h"
#include "engine/tensor/data_type.h"
#include "engine/tensor/loss.h"
#include "engine/tensor/spill.h"

namespace onnxmill {

// A row, and a group that runs down a column, have to fit in memory a few times over.
inline constexpr uint64_t kMaxQuantizedSide = uint64_t{1} << 21;

// The scale of a group of zeros. As a float32, it stays a normal number when a runtime multiplies
// it by the scale of an activation.
constexpr float LeastScale(DataType type) { return type == DataType::kFloat ? 1e-20F : 0x1p-24F; }

enum class CodeLayout : uint8_t {
  // DequantizeLinear's: codes have the matrix's own order, and are signed if symmetric. Scales and
  // zero points are the matrix with each group shrunk to one entry.
  kPlain,
  // MatMulNBits's: each line that the groups run along is stored whole, padded to whole groups.
  // Codes are unsigned, and each line's zero points begin on a byte.
  kLines,
};

struct QuantizeJob {
  PayloadPtr matrix;
  DataType type;  // Of the values, and of the scales: float32 or float16.
  uint64_t rows;
  uint64_t columns;
  bool groups_along_rows;  // A group is part of one row; otherwise, of one column.
  uint64_t group_size;     // The last of a line may be shorter. Even, for CodeLayout::kLines.
  int bits;
  bool symmetric;
  CodeLayout layout;
  // Each scale is a byte times a step that its line has. It is for float32 and CodeLayout::kLines.
  bool has_byte_scales = false;

  bool has_signed_codes() const { return symmetric && layout == CodeLayout::kPlain; }
  uint64_t lines() const { return groups_along_rows ? rows : columns; }
  uint64_t line_length() const { return groups_along_rows ? columns : rows; }
  uint64_t groups_in_line() const { return (line_length() + group_size - 1) / group_size; }
};

struct QuantizedMatrix {
  PayloadPtr codes;
  PayloadPtr scales;                     // If they are bytes, they are signed for a symmetric job.
  PayloadPtr zero_points;                // Empty if symmetric: zero is then the middle code.
  PayloadPtr steps = MemoryPayload("");  // For scales that are bytes: a float32 for each line.
  Loss loss;
  // If not null: what the layers have to multiply each input channel by, in the job's type.
  PayloadPtr input_factors;

  uint64_t size() const {
    return codes->size() + scales->size() + zero_points->size() + steps->size();
  }
  void serialize(auto& archive) { archive(codes, scales, zero_points, steps, loss); }
};

// One result for each job, in `spill`; none for a matrix with a value that is not finite, or so
// near the limit of its type that it might be restored as an infinity. The bytes are the same on
// any number of threads.
absl::StatusOr<std::vector<std::optional<QuantizedMatrix>>> QuantizeMatrices(
    std::vector<QuantizeJob> jobs, Spill& spill, const Execution& execution);

}  // namespace onnxmill
