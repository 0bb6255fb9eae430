// How long two models take, measured so that the load of the machine hits both alike.
#pragma once

#include <array>

#include "base/error.h"
#include "engine/runtime/runner.h"

namespace onnxmill {

// The quartiles of a model's CPU time for one run on one thread, in seconds.
struct Timing {
  double low = 0;
  double median = 0;
  double high = 0;

  void serialize(auto& archive) { archive(low, median, high); }
};

// A model, and the one sample to time it on.
struct TimedRun {
  const Runner& runner;
  Selection sample;
};

// Loads both with the optimizer on, each in half of the budget, and runs them in turns.
absl::StatusOr<std::array<Timing, 2>> TimeInTurns(const TimedRun& first, const TimedRun& second);

}  // namespace onnxmill
