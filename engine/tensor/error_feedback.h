// Rounds a layer's weights one input channel at a time, and lets the later ones make up for the
// errors of the earlier ones, as far as their inputs are alike. This is GPTQ, in the form that
// takes one Cholesky factor and no inverse.

#pragma once

#include <cstddef>
#include <functional>
#include <optional>
#include <span>
#include <vector>

namespace onnxmill {

// The sum of the products of each two input channels.
class Hessian {
 public:
  explicit Hessian(size_t channels) : channels_(channels), sums_(channels * channels) {}

  // Rows of one value for each channel.
  void Add(std::span<const float> rows);

 private:
  friend class ErrorFeedback;

  size_t channels_;
  std::vector<float> sums_;  // The lower triangle, column by column.
};

// Threads may share it.
class ErrorFeedback {
 public:
  // `damping` is added to the diagonal, as a share of its mean. Empty if that is still singular.
  static std::optional<ErrorFeedback> Of(const Hessian& hessian, float damping);

  // Rounds `targets`, which are for input channel `channel`, and writes what the codes stand for.
  using RoundChannel =
      std::function<void(size_t channel, std::span<const float> targets, float* restored)>;

  // `weights` has a row of `outputs` values for each input channel. The channels that are most
  // active are rounded first.
  void Round(std::span<const float> weights, size_t outputs, const RoundChannel& round) const;

 private:
  std::vector<size_t> order_;  // The channels, from the least active.
  std::vector<float>
      factor_;  // In that order. Lower triangular, with each column divided by its diagonal.
};

}  // namespace onnxmill
