// The user's samples, as a lossy pass uses them.

#pragma once

#include <optional>

#include "engine/samples/samples.h"
#include "passes/pass.h"

namespace onnxmill {

struct SplitSamples {
  Samples calibration;
  // Those that only an accuracy limit sees.
  std::optional<Samples> held_out;
};

struct SampleUse {
  // Grids are worked out from them, so none may hold a NaN or an infinity.
  bool takes_ranges = false;
  // Weights are fitted to them, which takes half of them. A quarter will do for anything else.
  bool fits_weights = false;
  // Some are held out, as they are for a pass that has a limit.
  bool holds_out = false;
};

// Refuses samples that are all empty, and too few to hold some out. Without any, it makes some up.
absl::StatusOr<SplitSamples> ReadSamples(const Model& model, SampleUse use, PassContext& context);

// How many runs of one sample a search may spend on finding what does harm.
inline size_t RunsForRanking(const SplitSamples& samples) {
  return 4 * (samples.calibration.size() + samples.held_out->size());
}

// The status of a run of a pass's input, with words that say so if ONNX Runtime refused or crashed.
absl::Status OnSamples(const absl::Status& status);

}  // namespace onnxmill
