#pragma once

#include "base/error.h"
#include "passes/ir/tensor.h"
#include "passes/wire/model_files.h"

namespace onnxmill {

// Reads what numpy.save writes: numbers, booleans and text, in either byte order and either layout.
absl::StatusOr<Tensor> ReadNpy(const ModelFile& file);

}  // namespace onnxmill
