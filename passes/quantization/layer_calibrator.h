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

// A form that rounds inputs, and the nodes that do not get it. Each layer that turns out not to be
// fit is added to those.
struct FormToCalibrate {
  Form form;
  KeptNodes kept;
};

// It has a layer once for each form that it can have. The forms share one run of `samples`, and
// what one comes to does not depend on the others. Without `samples`, no noise is known.
absl::StatusOr<Calibration> CalibrateLayers(const Model& model, const Analysis& analysis,
                                            std::span<const Weight> weights,
                                            std::span<FormToCalibrate> forms,
                                            const Samples* samples, PassContext& context);

}  // namespace onnxmill
