#include "engine/tensor/channel_factors.h"

#include <algorithm>
#include <cmath>

#include "engine/tensor/float_cast.h"

namespace onnxmill {
namespace {

constexpr float kMostFactor = 10;

// Calls `visit(line, place, square)` for each value.
absl::Status VisitSquares(const QuantizeJob& job, auto visit) {
  std::vector<float> values(job.columns);
  for (uint64_t row = 0; row < job.rows; ++row) {
    ABSL_RETURN_IF_ERROR(FloatFormat::Of(job.type)->Read(*job.matrix, row * job.columns, values));
    for (uint64_t column = 0; column < job.columns; ++column) {
      const double square = double{values[column]} * values[column];
      job.groups_along_rows ? visit(row, column, square) : visit(column, row, square);
    }
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::vector<float>> ChannelFactorsFor(std::span<const QuantizeJob> jobs,
                                                     std::span<const float> importance) {
  // Each line has scales of its own, so it counts the same however large its values are.
  std::vector<double> shares(importance.size());
  for (const QuantizeJob& job : jobs) {
    std::vector<double> lines(job.lines());
    ABSL_RETURN_IF_ERROR(
        VisitSquares(job, [&](uint64_t line, uint64_t, double square) { lines[line] += square; }));
    for (double& it : lines) it = std::isnormal(it) ? 1 / it : 0;
    ABSL_RETURN_IF_ERROR(VisitSquares(job, [&](uint64_t line, uint64_t place, double square) {
      if (lines[line] > 0) shares[place] += square * lines[line];
    }));
  }
  // A factor f takes 1 / f² of a channel's error away, and widens its block's grid by f² times its
  // share. The product of the two sums is least at this root.
  std::vector<float> factors(importance.size());
  for (size_t i = 0; i < factors.size(); ++i) {
    factors[i] = static_cast<float>(std::pow(importance[i] / (shares[i] + 1e-12), 0.25));
  }
  std::vector<float> sorted = factors;
  std::ranges::sort(sorted);
  for (float& it : factors) {
    it = std::clamp(it / sorted[sorted.size() / 2], 1 / kMostFactor, kMostFactor);
  }
  return factors;
}

}  // namespace onnxmill
