// How large a model would be, with no weight rounded to find out.

#pragma once

#include <cstdint>

#include "passes/quantization/quantizer.h"

namespace onnxmill {

// Its codes, scales and zero points.
uint64_t BytesOf(const QuantizeJob& job);

// A pass does not know how its result is stored, so these give the larger of the two ways.
absl::StatusOr<uint64_t> SizeOf(const Model& model);
absl::StatusOr<uint64_t> SizeWith(Quantizer& quantizer, const Plan& plan);

// The model that a plan describes, with weights of the right sizes that cannot be read.
absl::StatusOr<Model> BlankModel(Quantizer& quantizer, const Plan& plan);

}  // namespace onnxmill
