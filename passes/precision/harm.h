// Finds out which parts of a model, such as weights or nodes, harm its outputs when they are
// rounded.

#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "engine/verify/referee.h"
#include "passes/precision/split_samples.h"

namespace onnxmill {

struct Part {
  std::string place;  // The same for parts that have the same place in repeated blocks.
  double size = 1;
};

// Gives the model with just the parts of these indices rounded.
using RoundParts = absl::FunctionRef<absl::StatusOr<Model>(std::span<const size_t>)>;

// Runs candidates on a few samples.
class HarmGauge {
 public:
  // `runs` bounds the samples that all `trials` take together.
  static absl::StatusOr<HarmGauge> Of(Model original, const Samples& samples, size_t trials,
                                      size_t runs, RunKinds kinds, PassContext& context);

  absl::StatusOr<double> Measure(absl::StatusOr<Model> candidate);

 private:
  HarmGauge(Referee referee, RunKinds kinds, bool is_for_an_accelerator)
      : referee_(std::move(referee)),
        kinds_(kinds),
        criteria_{.rounding = Rounding::kInt8,
                  .origin = {.is_for_an_accelerator = is_for_an_accelerator}} {}

  Referee referee_;
  RunKinds kinds_;
  Criteria criteria_;
};

// It grows with the logarithm of their number.
size_t HarmTrialsFor(size_t parts);

// The Harm of each part. Each trial has one group of parts rounded. Small errors add up, so what
// one half of a group does not explain is the other half's. Parts that are left in one group share
// its harm by their size.
absl::StatusOr<std::vector<double>> MeasureHarm(HarmGauge& gauge, std::span<const Part> parts,
                                                RoundParts round, PassContext& context);
// The same, with a gauge of its own, in which 16 bits are really rounded.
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
