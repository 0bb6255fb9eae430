// The default limits for the figures of an output's task.

#pragma once

#include <string>

#include "engine/verify/comparison.h"
#include "engine/verify/tolerance.h"

namespace onnxmill {

// Gives each task figure the limit that applies to it, if any does. Returns how the first that is
// past its limit falls short, as in "has all its values off by 38%". Empty if none is.
// If the values are `judged_otherwise`, only the rows of a list have a limit.
std::string HoldToTaskLimits(const OutputTally& tally, const Criteria& criteria,
                             bool judged_otherwise, v1::OutputComparison& figures);

}  // namespace onnxmill
