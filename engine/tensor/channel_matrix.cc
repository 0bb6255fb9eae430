#include "engine/tensor/channel_matrix.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <utility>

#include "engine/tensor/mapped_payload.h"

namespace onnxmill {
namespace {

// Calls `visit(index, output, input, value)` for float32 values that begin at element `first`.
template <typename Visit>
void VisitRun(const ChannelMatrix& matrix, uint64_t first, std::span<const char> bytes,
              Visit visit) {
  const size_t count = bytes.size() / sizeof(float);
  const auto take = [&](size_t index, uint64_t output, uint64_t input) {
    float value = 0;
    std::memcpy(&value, &bytes[index * sizeof(float)], sizeof(float));
    visit(index, output, input, matrix.factors.empty() ? value : value * matrix.factors[input]);
  };
  for (size_t i = 0; i < count;) {
    const uint64_t row = (first + i) / matrix.columns;
    uint64_t column = (first + i) % matrix.columns;
    const size_t end = std::min(count, i + matrix.columns - column);
    if (!matrix.outputs_are_rows) {
      for (; i < end; ++i) take(i, column++, row);
      continue;
    }
    const uint64_t group = row / (matrix.rows / matrix.groups);
    uint64_t input = (group * (matrix.columns / matrix.taps)) + (column / matrix.taps);
    for (uint64_t tap = column % matrix.taps; i < end; ++i) {
      take(i, row, input);
      if (++tap < matrix.taps) continue;
      tap = 0;
      ++input;
    }
  }
}

template <typename Visit>
absl::Status VisitAll(const ChannelMatrix& matrix, Visit visit) {
  uint64_t first = 0;
  return ForEachBlock(*matrix.floats, [&](std::string_view block) {
    VisitRun(matrix, std::exchange(first, first + (block.size() / sizeof(float))), block, visit);
    return absl::OkStatus();
  });
}

// To the nearest whole number, ties to even. It is far below 2^22.
float Nearest(float value) {
  constexpr float kLeavesNoFraction = 0x1.8p23F;
  return (value + kLeavesNoFraction) - kLeavesNoFraction;
}

}  // namespace

absl::StatusOr<InputNorms> InputNormsOf(const ChannelMatrix& matrix) {
  InputNorms norms = {std::vector<float>(matrix.inputs()), std::vector<double>(matrix.inputs())};
  ABSL_RETURN_IF_ERROR(VisitAll(matrix, [&](size_t, uint64_t, uint64_t input, float value) {
    norms.largest[input] = std::max(norms.largest[input], std::abs(value));
    norms.squares[input] += static_cast<double>(value) * value;
  }));
  return norms;
}

absl::StatusOr<std::vector<float>> OutputPeaksOf(const ChannelMatrix& matrix) {
  std::vector<float> peaks(matrix.outputs());
  ABSL_RETURN_IF_ERROR(VisitAll(matrix, [&](size_t, uint64_t output, uint64_t, float value) {
    peaks[output] = std::max(peaks[output], std::isnan(value) ? INFINITY : std::abs(value));
  }));
  return peaks;
}

absl::StatusOr<RoundingEffect> EffectOfRounding(const ChannelMatrix& matrix,
                                                std::span<const float> scales,
                                                std::span<const float> means,
                                                std::span<const float> variances) {
  RoundingEffect effect = {.shifts = std::vector<float>(matrix.outputs())};
  ABSL_RETURN_IF_ERROR(VisitAll(matrix, [&](size_t, uint64_t output, uint64_t input, float value) {
    const double error = (Nearest(value / scales[output]) * scales[output]) - value;
    effect.shifts[output] += static_cast<float>(error) * means[input];
    effect.noise += error * error * variances[input];
    effect.weight_signal += static_cast<double>(value) * value;
    effect.weight_noise += error * error;
    effect.max_error = std::max(effect.max_error, std::abs(error));
  }));
  return effect;
}

PayloadPtr ScaledFloats(ChannelMatrix matrix) {
  PayloadPtr source = matrix.floats;
  if (matrix.factors.empty()) return source;
  return MappedPayload(
      std::move(source), sizeof(float), sizeof(float),
      [matrix = std::move(matrix)](uint64_t first, std::span<const char> from, std::span<char> to) {
        VisitRun(matrix, first, from, [&](size_t index, uint64_t, uint64_t, float value) {
          std::memcpy(&to[index * sizeof(float)], &value, sizeof(float));
        });
        return absl::OkStatus();
      });
}

PayloadPtr Int8Codes(ChannelMatrix matrix, std::vector<float> scales) {
  PayloadPtr source = matrix.floats;
  return MappedPayload(
      std::move(source), sizeof(float), 1,
      [matrix = std::move(matrix), scales = std::move(scales)](
          uint64_t first, std::span<const char> from, std::span<char> to) {
        VisitRun(matrix, first, from, [&](size_t index, uint64_t output, uint64_t, float value) {
          to[index] = static_cast<char>(static_cast<int>(Nearest(value / scales[output])));
        });
        return absl::OkStatus();
      });
}

}  // namespace onnxmill
