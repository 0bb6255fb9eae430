#include "passes/quantization/smoothing.h"

#include <algorithm>
#include <cmath>
#include <vector>

namespace onnxmill {
namespace {

// The noise has to fall to this share.
constexpr double kWorthwhile = 0.7;

// A channel that the samples left quiet may not be so on other inputs.
Floats WithFloor(Floats sizes) {
  Floats sorted = sizes;
  std::ranges::sort(sorted);
  const float floor = std::max({sorted[sorted.size() / 2] / 4, sorted.back() * 1e-4F, 1e-12F});
  for (float& size : sizes) size = std::max(size, floor);
  return sizes;
}

// Summed over the outputs. Each rounding error counts as even noise.
absl::StatusOr<double> OutputNoise(const IntegerLayer& layer, const InputNorms& norms,
                                   const ChannelStatistics& input, const Floats& factors,
                                   int max_code) {
  ChannelMatrix scaled = layer.weight;
  scaled.factors = factors;
  ABSL_ASSIGN_OR_RETURN(const Floats peaks, OutputPeaksOf(scaled));
  const std::vector<double> noise = RoundingNoise(input, factors);
  const uint64_t groups = scaled.groups;
  double total = 0;
  std::vector<double> powers(groups);
  for (size_t i = 0; i < input.size(); ++i) {
    total += noise[i] * norms.squares[i];
    powers[i / (input.size() / groups)] +=
        input.mean_square(i) / (factors.empty() ? 1 : std::pow(factors[i], 2));
  }
  for (size_t i = 0; i < peaks.size(); ++i) {
    total += std::pow(peaks[i] / static_cast<float>(max_code), 2) / 12 *
             powers[i / (peaks.size() / groups)] * static_cast<double>(scaled.taps);
  }
  return total;
}

}  // namespace

std::vector<double> RoundingNoise(const ChannelStatistics& input, std::span<const float> factors) {
  const auto factor = [&](size_t i) -> double { return factors.empty() ? 1 : factors[i]; };
  double low = 0;
  double high = 0;
  for (size_t i = 0; i < input.size(); ++i) {
    low = std::min(low, input.low(i) / factor(i));
    high = std::max(high, input.high(i) / factor(i));
  }
  std::vector<double> noise(input.size());
  for (size_t i = 0; i < input.size(); ++i) {
    noise[i] = std::min(std::pow((high - low) / 255 * factor(i), 2) / 12, input.mean_square(i));
  }
  return noise;
}

absl::StatusOr<Floats> ChooseFactors(IntegerLayers readers, const ChannelStatistics& input,
                                     int max_code) {
  Floats reach(input.size());
  Floats weight(input.size());
  std::vector<InputNorms> norms;
  std::vector<double> before;
  for (const IntegerLayer* layer : readers) {
    ABSL_ASSIGN_OR_RETURN(norms.emplace_back(), InputNormsOf(layer->weight));
    ABSL_ASSIGN_OR_RETURN(before.emplace_back(),
                          OutputNoise(*layer, norms.back(), input, {}, max_code));
    for (size_t i = 0; i < input.size(); ++i) {
      reach[i] = std::max(-input.low(i), input.high(i));
      weight[i] = std::max(weight[i], norms.back().largest[i]);
    }
  }
  reach = WithFloor(std::move(reach));
  weight = WithFloor(std::move(weight));

  Floats best;
  double least = kWorthwhile;
  for (const float strength : {0.3F, 0.45F, 0.6F, 0.7F, 0.8F, 0.9F, 1.0F}) {
    Floats factors(input.size());
    for (size_t i = 0; i < input.size(); ++i) {
      factors[i] = std::pow(reach[i], strength) / std::pow(weight[i], 1 - strength);
    }
    double share = 0;
    for (size_t i = 0; i < readers.size(); ++i) {
      ABSL_ASSIGN_OR_RETURN(const double noise,
                            OutputNoise(*readers[i], norms[i], input, factors, max_code));
      share += noise / before[i] / static_cast<double>(readers.size());
    }
    if (!(share < least)) continue;
    least = share;
    best = std::move(factors);
  }
  return best;
}

}  // namespace onnxmill
