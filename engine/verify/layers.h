// Finds where an error enters, by comparing the values that both models have under one name.

#pragma once

#include <vector>

#include "engine/verify/reference.h"

namespace onnxmill {

// The layers that the deciding outputs depend on, in order. Values of 16 bits are really rounded.
absl::StatusOr<std::vector<v1::LayerError>> CompareLayers(
    const Model& original, const Model& converted, const Pairing& pairing,
    const OriginalNames& renamed, const Selection& samples, const TrialSettings& settings,
    Spill& spill);

}  // namespace onnxmill
