// A limit for scores, such as `min_agreement`, applies to the deciding outputs that look like
// scores. If none does, it applies to all that have two or more classes. Both depend on the values
// that the outputs turn out to have, so every deciding output is tallied as scores during the runs,
// and those that the limit is not for are dropped afterwards.

#pragma once

#include "engine/verify/score.h"

namespace onnxmill {

// Before the runs.
Tallies TalliesFor(const Pairing& pairing, const Criteria& criteria);

// For another run of the same outputs.
Tallies TalliesLike(const Tallies& settled);

// After them. It fails if the limit would apply to nothing.
absl::Status SettleWhichAreScores(const Criteria& criteria, Score& score);

}  // namespace onnxmill
