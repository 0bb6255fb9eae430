#pragma once

#include "base/error.h"
#include "engine/ir/tensor.h"

namespace onnxmill {

// Reads what numpy.save writes: numbers, booleans and text, in either byte order and either layout.
// The result reads from `file` where it can. `name` is for messages.
absl::StatusOr<Tensor> ReadNpy(const PayloadPtr& file, std::string_view name);

}  // namespace onnxmill
