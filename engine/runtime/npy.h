#pragma once

#include "base/error.h"
#include "engine/ir/tensor.h"
#include "files/model_files.h"

namespace onnxmill {

// Reads what numpy.save writes: numbers, booleans and text, in either byte order and either layout.
absl::StatusOr<Tensor> ReadNpy(const ModelFile& file);

}  // namespace onnxmill
