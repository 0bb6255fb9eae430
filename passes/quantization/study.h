// Works out, for each layer, how it would be quantized and what harm that would do.

#pragma once

#include <optional>
#include <vector>

#include "passes/quantization/grids.h"
#include "passes/quantization/layers.h"
#include "passes/quantization/watching.h"

namespace onnxmill {

// A layer, ready to be written in 8 bits. Its weight has any factors, by which its input is
// divided.
struct Int8Layer : Layer {
  Floats scales;  // Of its weight's output channels.
  Floats recurrence_scales;
  RoundingEffect effect;
  std::optional<Grid> input_grid;  // If grids are fixed beforehand.
  // The power of the noise that it adds to its result, as a share of the result's own.
  double harm = 0;
  double work = 0;  // Its multiplications, on all samples.
};

struct StudySettings {
  int max_code;
  bool smooths;
  std::optional<GridChoice> grids;  // Empty if they are found at run time.
};

struct Study {
  std::vector<Int8Layer> layers;
  absl::flat_hash_map<const Value*, Grid> grids;  // Of the values that can have one.
};

// `coded` are the values besides the layers' inputs that may get a grid. Without samples, no harm
// is known. A layer that turns out not to be fit goes into `kept`.
absl::StatusOr<Study> StudyLayers(const Model& model, std::vector<Layer> layers,
                                  const ValueSet& coded, const std::optional<Selection>& samples,
                                  const StudySettings& settings, KeptNodes& kept,
                                  PassContext& context);

}  // namespace onnxmill
