#include "engine/tensor/error_feedback.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "engine/tensor/product_kernels.h"

namespace onnxmill {

std::optional<ErrorFeedback> ErrorFeedback::Of(Hessian hessian, float damping, int threads) {
  hessian.Flush(threads);
  std::vector<size_t> order(hessian.channels());
  std::iota(order.begin(), order.end(), 0);
  double mean = 0;
  for (const size_t i : order) mean += double{hessian.at(i, i)} / static_cast<double>(order.size());
  if (!std::isnormal(mean)) return std::nullopt;

  std::ranges::stable_sort(order, {}, [&](size_t it) { return hessian.at(it, it); });
  hessian.Reorder(order);
  for (const size_t i : order) hessian.at(i, i) += static_cast<float>(damping * mean);
  if (!hessian.Factor(threads)) return std::nullopt;
  return ErrorFeedback(std::move(order), std::move(hessian));
}

// With H = U'U, the error of an output is the length of U e. Each entry of that depends only on the
// channels after it, so going backwards, each channel can cancel its own entry up to its rounding.
void ErrorFeedback::Round(std::span<const float> weights, size_t outputs,
                          const RoundChannel& round) const {
  constexpr size_t kPanel = Hessian::kPanel;
  const size_t width = (outputs + kProductColumns - 1) / kProductColumns * kProductColumns;
  // What the errors so far add to each entry of U e, and those errors that belong to this panel.
  std::vector<float> entries(order_.size() * width);
  std::vector<float> errors((kPanel + 1) * width);
  std::vector<float> restored(outputs);
  for (size_t panel = factor_.panels(); panel-- > 0;) {
    const size_t top = panel * kPanel;
    const size_t count = std::min(kPanel, order_.size() - top);
    for (size_t i = count; i-- > 0;) {
      const float* pivot = &factor_.at(top + i, top + i);
      const float* weight = &weights[order_[top + i] * outputs];
      float* targets = &entries[(top + i) * width];
      AddProduct({1, pivot + 1, 0, 1, &errors[(i + 1) * width], targets, 1, width, count - 1 - i});
      const float inverse = 1 / *pivot;
      for (size_t k = 0; k < outputs; ++k) targets[k] = weight[k] + (targets[k] * inverse);
      round(order_[top + i], {targets, outputs}, restored.data());
      for (size_t k = 0; k < outputs; ++k) errors[(i * width) + k] = weight[k] - restored[k];
    }
    AddProduct(
        {1, &factor_.at(0, top), kPanel, 1, errors.data(), entries.data(), top, width, count});
  }
}

}  // namespace onnxmill
