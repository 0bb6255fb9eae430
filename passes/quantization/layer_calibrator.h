// Works out the scales and grids of integer layers, and the noise that each would add. A pass does
// this once, however many plans it then tries.

#pragma once

#include <vector>

#include "engine/samples/samples.h"
#include "passes/pass.h"
#include "passes/quantization/integer_layers.h"

namespace onnxmill {

struct Calibration {
  std::vector<IntegerLayer> layers;
  absl::flat_hash_map<const Value*, Grid> grids;  // Of the values that can have one.
};

// `coded` are the values besides the layers' inputs that may get a grid. Without `samples`, no
// noise is known. A layer that turns out not to be fit goes into `kept`.
absl::StatusOr<Calibration> CalibrateLayers(const Model& model, std::vector<IntegerLayer> layers,
                                            const Form& form, const ValueSet& coded,
                                            const Samples* samples, KeptNodes& kept,
                                            PassContext& context);

}  // namespace onnxmill
