// Scales of one byte each. A line of a matrix has one step, and each of its scales is a whole
// number of those. A symmetric grid's scale may be negative, so its byte is signed.

#pragma once

#include <span>
#include <string>

#include "engine/tensor/payload.h"

namespace onnxmill {

// For a line whose largest scale has this magnitude.
float StepFor(float largest, bool is_signed);

// The nearest scale that a byte can hold, and that spans no less. It is never 0.
float OnItsStep(float scale, float step, bool is_signed);

// `scales` are those of whole lines, each on its line's step.
std::string BytesOfScales(std::span<const float> scales, std::span<const float> steps);

// The float32 scales again, as Cast and Mul work them out.
PayloadPtr ScalesOfBytes(PayloadPtr bytes, PayloadPtr steps, bool is_signed);

}  // namespace onnxmill
