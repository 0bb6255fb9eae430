// An estimate of the share of its task's score that a model loses, from its outputs alone.

#pragma once

#include "engine/verify/comparison.h"

namespace onnxmill {

// A model at verification's default limits loses about this much. They pass 2%, and fail 5%.
inline constexpr double kDropAtTheDefaultLimits = 0.04;

// It goes by the figure that is nearest to its default limit, and is 1 for a broken output.
double DropOf(const OutputTally& tally);

}  // namespace onnxmill
