// ONNX Runtime's CPU provider computes most float16 in float32, and rounds only now and then. So it
// hides an overflow that a GPU would hit. Here a model runs in float32 with every 16-bit value
// rounded as it is made, infinities included.

#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "engine/rewrite/edit_context.h"
#include "engine/runtime/runner.h"

namespace onnxmill {

struct HalfValue {
  std::string node;  // That makes it, described.
  DataType type;
  float peak = 0;  // The largest magnitude that overflowed, or 0.
  // Whether an overflow was more than a few masks of -65504 add up to.
  bool went_past_masks = false;
};

struct Emulation {
  Runner runner;
  // In the order of the graph. They are updated as the runner runs.
  std::shared_ptr<std::vector<HalfValue>> values;
  Rounding rounding;
};

// Empty for a model that computes nothing in 16 bits.
absl::StatusOr<std::optional<Emulation>> Emulate(const Model& model, const TrialSettings& settings,
                                                 Spill& spill);

}  // namespace onnxmill
