#pragma once

#include "passes/fitting/batch_editor.h"

namespace onnxmill {

// Whether a value that depends on no input is known to be the same for each row of a batch of
// `size`.
bool HasEqualRows(const Value& value, const BatchPlace& place, int64_t size,
                  const Analysis& analysis);

}  // namespace onnxmill
