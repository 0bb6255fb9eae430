// What the figures of some samples prove of new data of their kind, at 95% confidence.

#pragma once

#include <cstdint>
#include <vector>

#include "engine/verify/comparison.h"
#include "onnxmill/v1/optimization.pb.h"

namespace onnxmill {

// The greatest rate of misses under which so few have a chance of 5%.
double GreatestRate(double misses, double trials);

struct Margin {
  v1::Assurance assurance;
  // Whether the bound is within the limit. On too few samples to prove a limit at all, it is the
  // estimate that has to be.
  bool is_enough = true;
};

// One for each limit of `limits` that the tally has a figure for. Without any, one for its
// agreement, if it has that.
std::vector<Margin> MarginsOf(const OutputTally& tally, const v1::Tolerance& limits,
                              uint64_t samples);

}  // namespace onnxmill
