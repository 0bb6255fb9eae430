#include "engine/tensor/scale_bytes.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <utility>
#include <vector>

#include "engine/tensor/float_cast.h"
#include "engine/tensor/mapped_payload.h"
#include "engine/tensor/quantizer.h"

namespace onnxmill {
namespace {

float MostSteps(bool is_signed) { return is_signed ? 127 : 255; }

}  // namespace

float StepFor(float largest, bool is_signed) {
  return std::max(largest / MostSteps(is_signed), LeastScale(DataType::kFloat));
}

float OnItsStep(float scale, float step, bool is_signed) {
  const float count = std::clamp(std::ceil(std::abs(scale) / step), 1.0F, MostSteps(is_signed));
  return (scale < 0 ? -count : count) * step;
}

std::string BytesOfScales(std::span<const float> scales, std::span<const float> steps) {
  const size_t groups = scales.size() / steps.size();
  std::string bytes(scales.size(), '\0');
  for (size_t i = 0; i < scales.size(); ++i) {
    bytes[i] = static_cast<char>(std::lrint(scales[i] / steps[i / groups]));
  }
  return bytes;
}

PayloadPtr ScalesOfBytes(PayloadPtr bytes, PayloadPtr steps, bool is_signed) {
  const uint64_t groups = bytes->size() / (steps->size() / sizeof(float));
  const auto restore = [=, steps = std::move(steps)](uint64_t first, std::span<const char> from,
                                                     std::span<char> to) -> absl::Status {
    std::vector<float> own(((first % groups) + from.size() + groups - 1) / groups);
    ABSL_RETURN_IF_ERROR(FloatFormat::Of(DataType::kFloat)->Read(*steps, first / groups, own));
    for (size_t i = 0; i < from.size(); ++i) {
      const int count = is_signed ? static_cast<int8_t>(from[i]) : static_cast<uint8_t>(from[i]);
      const float scale = static_cast<float>(count) * own[((first % groups) + i) / groups];
      std::memcpy(&to[i * sizeof(float)], &scale, sizeof(float));
    }
    return absl::OkStatus();
  };
  return MappedPayload(std::move(bytes), 1, sizeof(float), restore);
}

}  // namespace onnxmill
