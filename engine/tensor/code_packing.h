// Brings codes into the layout of a file format.

#pragma once

#include <span>
#include <string>
#include <utility>

#include "engine/tensor/quantizer.h"

namespace onnxmill {

// Appends unsigned codes of 8 or 4 bits to `bytes`; of two that share a byte, the first takes the
// low half. With `are_signed` the middle code is written as 0, and `codes` is overwritten.
void AppendCodes(std::span<uint8_t> codes, int bits, bool are_signed, std::string& bytes);

// The scales of whole lines as the job stores them, and the steps if they are bytes.
std::pair<std::string, std::string> StoredScales(const QuantizeJob& job,
                                                 std::span<const float> scales,
                                                 std::span<const float> steps);

// Each is stored line by line: an unsigned byte for each value and for each zero point, and what
// StoredScales gives.
struct LineCodes {
  PayloadPtr codes;
  PayloadPtr scales;
  PayloadPtr zeros;
  PayloadPtr steps = MemoryPayload("");
};

// The result is in `spill`, and has no loss yet.
absl::StatusOr<QuantizedMatrix> PackCodes(const QuantizeJob& job, LineCodes lines, Spill& spill);

}  // namespace onnxmill
