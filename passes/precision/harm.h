// Finds out which parts of a model, such as weights or nodes, harm its outputs when they are
// rounded.

#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "passes/precision/split_samples.h"

namespace onnxmill {

struct Part {
  std::string place;  // The same for parts that have the same place in repeated blocks.
  double size = 1;
};

// Gives the model with just the parts of these indices rounded.
using RoundParts = absl::FunctionRef<absl::StatusOr<Model>(std::span<const size_t>)>;

// The Harm of each part. It runs the model a bounded number of times on a few samples, each time
// with one group of parts rounded. Small errors add up, so what one half of a group does not
// explain is the other half's. Parts that are left in one group share its harm by their size.
absl::StatusOr<std::vector<double>> MeasureHarm(Model original, const Samples& samples,
                                                std::span<const Part> parts, RoundParts round,
                                                PassContext& context);

// The most harmful parts, as few as have to stay as they are for the pass's accuracy limit to hold.
// `noun` names a part in messages.
absl::StatusOr<std::vector<size_t>> PartsToKeep(const Model& model, const SplitSamples& samples,
                                                std::span<const Part> parts, std::string_view noun,
                                                Rounding rounding, RoundParts round,
                                                PassContext& context);

}  // namespace onnxmill
