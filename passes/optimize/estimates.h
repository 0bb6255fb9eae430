// What a step of `optimize` would gain, by the table of rates and with no run.

#pragma once

#include <string>

#include "passes/pass.h"

namespace onnxmill {

// What the cheapest forms would come to, as a sentence that begins with a space.
absl::StatusOr<std::string> WhatSamplesMayGain(const Model& model, bool is_for_size,
                                               PassContext unreported);

// Whether fuse_attention saves enough time on a CPU to be worth its opset.
absl::StatusOr<bool> GainsByFusedAttention(const Model& model, PassContext unreported);

}  // namespace onnxmill
