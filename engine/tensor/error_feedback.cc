#include "engine/tensor/error_feedback.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "Eigen/Cholesky"
#include "Eigen/Core"

namespace onnxmill {
namespace {

using Index = Eigen::Index;
using ByRows = Eigen::Matrix<float, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;

// Eigen cuts its products by the caches that it finds, and the order of the sums follows from that.
void FixBlocking() {
  [[maybe_unused]] static const bool kDone =
      (Eigen::setCpuCacheSizes(32 << 10, 512 << 10, 4 << 20), true);
}

}  // namespace

void Hessian::Add(std::span<const float> rows) {
  FixBlocking();
  const auto size = static_cast<Index>(channels_);
  Eigen::Map<Eigen::MatrixXf>(sums_.data(), size, size)
      .selfadjointView<Eigen::Lower>()
      .rankUpdate(Eigen::Map<const Eigen::MatrixXf>(rows.data(), size, std::ssize(rows) / size));
}

std::optional<ErrorFeedback> ErrorFeedback::Of(const Hessian& hessian, float damping) {
  FixBlocking();
  const size_t size = hessian.channels_;
  const auto at = [&](size_t a, size_t b) {
    return hessian.sums_[(std::min(a, b) * size) + std::max(a, b)];
  };
  double mean = 0;
  for (size_t i = 0; i < size; ++i) {
    mean += static_cast<double>(at(i, i)) / static_cast<double>(size);
  }
  if (!std::isnormal(mean)) return std::nullopt;

  ErrorFeedback feedback;
  std::vector<size_t>& order = feedback.order_;
  order.resize(size);
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](size_t it) { return at(it, it); });
  feedback.factor_.resize(size * size);
  for (size_t column = 0; column < size; ++column) {
    float* values = &feedback.factor_[column * size];
    for (size_t row = column; row < size; ++row) {
      values[row] = static_cast<float>(at(order[row], order[column]) / mean);
    }
    values[column] += damping;
  }
  Eigen::Map<Eigen::MatrixXf> factor(feedback.factor_.data(), static_cast<Index>(size),
                                     static_cast<Index>(size));
  Eigen::Ref<Eigen::MatrixXf> in_place(factor);
  if (Eigen::LLT<Eigen::Ref<Eigen::MatrixXf>>(in_place).info() != Eigen::Success) {
    return std::nullopt;
  }
  for (Index column = 0; column < factor.cols(); ++column) {
    factor.col(column) /= float{factor(column, column)};
  }
  return factor.allFinite() ? std::optional(std::move(feedback)) : std::nullopt;
}

// With H = L L', the error of an output is the length of L' e. Each entry of that depends only on
// the channels after it, so going backwards, each channel can cancel its own entry up to its
// rounding.
void ErrorFeedback::Round(std::span<const float> weights, size_t outputs,
                          const RoundChannel& round) const {
  constexpr Index kBand = 32;
  const Index size = std::ssize(order_);
  const auto width = static_cast<Index>(outputs);
  const Eigen::Map<const Eigen::MatrixXf> factor(factor_.data(), size, size);
  const Eigen::Map<const ByRows> exact(weights.data(), size, width);
  ByRows errors(size, width);
  Eigen::RowVectorXf restored(width);
  for (Index end = size; end > 0; end -= kBand) {
    const Index begin = std::max<Index>(end - kBand, 0);
    ByRows targets = factor.block(end, begin, size - end, end - begin).transpose() *
                     errors.bottomRows(size - end);
    for (Index i = end - 1; i >= begin; --i) {
      const auto weight = exact.row(static_cast<Index>(order_[i]));
      auto target = targets.row(i - begin);
      target += weight;
      round(order_[i], {target.data(), outputs}, restored.data());
      errors.row(i) = weight - restored;
      for (Index j = begin; j < i; ++j) targets.row(j - begin) += factor(i, j) * errors.row(i);
    }
  }
}

}  // namespace onnxmill
