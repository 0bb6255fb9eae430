#pragma once

#include <cstdint>
#include <map>

#include "passes/attention/operands.h"

namespace onnxmill {

enum class AttentionForm : uint8_t { kStandard, kMultiHead };

// The lists of one size that have been added so far. Attentions share them, and so their masks.
using SizeLists = std::map<Dim, Value*>;

// Puts one operator in the place of the attention. The nodes that it replaces are removed, as far
// as nothing else reads them.
void WriteAttention(const Scores& scores, const AttentionOperands& operands, AttentionForm form,
                    Analysis& analysis, SizeLists& sizes);

}  // namespace onnxmill
