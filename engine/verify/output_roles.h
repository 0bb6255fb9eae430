// What each output of a model is for, as far as its name and its last nodes tell.

#pragma once

#include <span>
#include <string>

#include "engine/verify/pairing.h"
#include "engine/verify/tolerance.h"

namespace onnxmill {

ScoreKind ScoreKindOf(const Value& output);

// The outputs that `patterns` name decide. Without any, all do but the caches that the model is fed
// again: their errors matter only as far as they show in the others.
absl::Status ChooseDecidingOutputs(std::span<const std::string> patterns, Pairing& pairing);

// A limit for scores applies to the deciding outputs that look like scores, or else to all that
// could be. Which those are shows only in their values, so the second follows the runs, of which
// the first tells. It fails if the limit would apply to nothing.
Tallies TalliesFor(const Pairing& pairing, const Criteria& criteria);
absl::Status SettleWhichAreScores(const Pairing& pairing, const Criteria& criteria,
                                  std::initializer_list<Tallies*> runs);

}  // namespace onnxmill
