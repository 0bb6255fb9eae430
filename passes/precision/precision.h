// What the precision passes offer to other families.

#pragma once

#include <vector>

#include "engine/ir/model.h"
#include "passes/precision/accuracy_limit.h"  // IWYU pragma: export
#include "passes/precision/bytes_left.h"      // IWYU pragma: export
#include "passes/precision/harm.h"            // IWYU pragma: export
#include "passes/precision/keep_options.h"    // IWYU pragma: export
#include "passes/precision/preparation.h"     // IWYU pragma: export
#include "passes/precision/split_samples.h"   // IWYU pragma: export

namespace onnxmill {

// A float32 value that could be stored as float16.
struct StorageCandidate {
  Value* value;
  Tensor tensor;
};

std::vector<StorageCandidate> FloatInitializers(const Model& model);
std::vector<PayloadPtr> PayloadsOf(const std::vector<StorageCandidate>& candidates);

}  // namespace onnxmill
