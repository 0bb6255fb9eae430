#pragma once

#include <span>

#include "engine/runtime/model_inputs.h"
#include "engine/tensor/spill.h"
#include "files/model_files.h"

namespace onnxmill {

// Reads one set of the user's own inputs, and refuses it, with what was expected, unless it has a
// value of the right type and shape for each input that needs one.
//
// NAME.npy is for the input NAME; any character but a letter or a digit may be written as _.
// input_N.pb is for the input that its tensor names, or else for the Nth that has no default.
absl::StatusOr<Feeds> ReadSampleSet(std::span<const ModelFile> files,
                                    std::span<const ModelInput> inputs, Spill& spill);

}  // namespace onnxmill
