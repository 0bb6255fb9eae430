// What rules would otherwise leave broken, or show to have been broken all along.

#pragma once

#include "engine/analysis/analysis.h"
#include "engine/edit/builder.h"

namespace onnxmill {

// Runtimes let Range take lists of one element. Inference does too, until all three are constants;
// then this makes scalars of them.
bool MakeRangeOperandsScalar(Node& node, Analysis& analysis);

// A branch that cannot run on the model's sizes does no harm while it is not taken, but a runtime
// refuses the whole model once inference can tell. These nodes lead to one, and have to stay.
absl::flat_hash_set<const Node*> NodesThatHideAFault(const Analysis& analysis);

}  // namespace onnxmill
