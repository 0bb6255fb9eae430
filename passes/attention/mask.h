// Writes all that is done to an attention's scores as one mask to add.

#pragma once

#include <cstdint>

#include "engine/edit/builder.h"
#include "passes/attention/scores.h"

namespace onnxmill {

struct AddedMask {
  Value* mask = nullptr;  // In four axes, of which the first three may be 1. Null if there is none.
  // 1 for a row that sees a key and else 0, in four axes. Null unless such rows have to give zeros.
  Value* sees = nullptr;
};

// What the product of queries and keys is multiplied by.
double ScaleOf(const Scores& scores);

// Whether each operand of the mask has a known rank, and together they tell keys apart.
bool CanWriteMask(const Scores& scores, const Analysis& analysis);
bool IsMaskOneForAllHeads(const Scores& scores, const Analysis& analysis);
AddedMask WriteMask(const Scores& scores, int64_t heads, NodeBuilder& b);

}  // namespace onnxmill
