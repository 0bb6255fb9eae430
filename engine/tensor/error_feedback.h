// Rounds a layer's weights one input channel at a time, and lets the later ones make up for the
// errors of the earlier ones, as far as their inputs are alike. This is GPTQ, in the form that
// takes one Cholesky factor and no inverse.

#pragma once

#include <cstddef>
#include <functional>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "engine/tensor/hessian.h"

namespace onnxmill {

// Threads may share it.
class ErrorFeedback {
 public:
  // `damping` is added to the diagonal, as a share of its mean. Empty if that is still singular.
  static std::optional<ErrorFeedback> Of(Hessian hessian, float damping, int threads = 1);

  // Rounds `targets`, which are for input channel `channel`, and writes what the codes stand for.
  using RoundChannel =
      std::function<void(size_t channel, std::span<const float> targets, float* restored)>;

  // `weights` has a row of `outputs` values for each input channel. The channels that are most
  // active are rounded first.
  void Round(std::span<const float> weights, size_t outputs, const RoundChannel& round) const;

 private:
  ErrorFeedback(std::vector<size_t> order, Hessian factor)
      : order_(std::move(order)), factor_(std::move(factor)) {}

  std::vector<size_t> order_;  // The channels, from the least active.
  Hessian factor_;             // In that order.
};

}  // namespace onnxmill
