// Brings codes into the layout of a file format.

#pragma once

#include "engine/tensor/quantizer.h"

namespace onnxmill {

// Each is stored line by line: an unsigned byte for each value, and for each group a scale of the
// job's type and a byte.
struct LineCodes {
  PayloadPtr codes;
  PayloadPtr scales;
  PayloadPtr zeros;
};

// The result is in `spill`, and has no loss yet.
absl::StatusOr<QuantizedMatrix> PackCodes(const QuantizeJob& job, LineCodes lines, Spill& spill);

}  // namespace onnxmill
