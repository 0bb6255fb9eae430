// Outputs of detectors: boxes that count only where something is detected, and lists whose rows may
// come in any order.

#pragma once

#include <cstdint>
#include <optional>

#include "absl/status/statusor.h"
#include "engine/ir/tensor.h"

namespace onnxmill {

// A share of something that is lost, gathered a sample at a time.
struct LostShare {
  void serialize(auto& archive) { archive(count, whole, lost); }

  uint64_t count = 0;
  double whole = 0;
  double lost = 0;
};

// Adds the boxes of [..., rows, 4] for which the original's `scores`, of [..., rows, classes] or
// [..., rows], show a detection. It adds nothing for other shapes.
absl::Status CompareBoxes(const Tensor& expected, const Tensor& actual, const Tensor& scores,
                          LostShare& boxes);

// The rows that both lists have, each beside its match, and with the same dims.
struct MatchedRows {
  Tensor expected;
  Tensor actual;
};

// Adds the other rows to `rows`, weighed by their confidence, or else by how early they come. Empty
// if the two are no lists of the same kind of row, or too long to match.
absl::StatusOr<std::optional<MatchedRows>> MatchRows(const Tensor& expected, const Tensor& actual,
                                                     LostShare& rows);

}  // namespace onnxmill
