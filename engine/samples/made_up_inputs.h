// Plausible inputs for a model, from the names and types of its own.

#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "engine/runtime/settings.h"
#include "engine/samples/model_inputs.h"

namespace onnxmill {

// The sizes to try for dynamic dimensions that the user said nothing about.
struct SizeGuess {
  int64_t batch;
  int64_t length;
  int64_t past = 0;  // How many tokens a decoder's cache holds.
  int64_t height = 224;
  int64_t width = 224;
};

// How many samples make a batch for a model that takes any number.
inline constexpr size_t kStackedSamples = 3;

struct MadeUpInputs {
  // One set for each setting of the boolean switches, up to 8; or a batch of sets, if inputs are
  // stacked.
  std::vector<Feeds> sets;
  // The size that each dynamic dimension got. One without a name is "INPUT[AXIS]".
  std::map<std::string, int64_t> dims;
};

// The values depend on the seed and on each input's name alone.
absl::StatusOr<MadeUpInputs> MakeUpInputs(std::span<const ModelInput> inputs,
                                          const TrialSettings& settings, SizeGuess guess);

}  // namespace onnxmill
