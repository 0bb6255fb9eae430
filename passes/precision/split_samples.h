// The user's samples, as a lossy pass uses them.

#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "engine/samples/samples.h"
#include "passes/pass.h"

namespace onnxmill {

struct SplitSamples {
  Samples calibration;
  // Those that only an accuracy limit sees.
  std::optional<Samples> held_out;
  // For a language model whose weights are fitted. Beside the user's samples there is its own text,
  // of which each token has this weight, so that both count the same.
  std::optional<Samples> own_text;
  float weight_of_own_text = 1;
  // Own text that nothing is fitted to, and how often each token is in all the rest.
  std::optional<Samples> unseen_text;
  std::vector<uint64_t> token_counts;
};

struct SampleUse {
  // Grids are worked out from them, so none may hold a NaN or an infinity.
  bool takes_ranges = false;
  // Weights are fitted to them, which takes half of them. A quarter will do for anything else.
  bool fits_weights = false;
  // Some are held out, as they are for a pass that has a limit.
  bool holds_out = false;
  // What all that is to come will take on such samples. With it, that is checked before any run.
  std::function<absl::StatusOr<RunNeeds>(const Samples&)> needs;
};

// Refuses samples that are all empty, and too few to hold some out. Without any, a language model
// writes its own. For another model it makes some up, or fails with BAD_USAGE if `use` takes
// ranges.
absl::StatusOr<SplitSamples> ReadSamples(const Model& model, const SampleUse& use,
                                         PassContext& context);

absl::Status NeedsRealInputs();

// Whether it may turn out to be a language model, which needs no samples.
bool MayWriteText(const Model& model);

// How many runs of one sample a search may spend on finding what does harm.
inline size_t RunsForRanking(const SplitSamples& samples) {
  return 4 * (samples.calibration.size() + samples.held_out->size());
}

// The status of a run of a pass's input, with words that say so if ONNX Runtime refused or crashed.
absl::Status OnSamples(const absl::Status& status);

}  // namespace onnxmill
