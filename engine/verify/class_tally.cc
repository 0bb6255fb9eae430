#include "engine/verify/class_tally.h"

#include <absl/container/inlined_vector.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <vector>

#include "engine/verify/reals.h"
#include "engine/verify/task_figures.h"

namespace onnxmill {
namespace {

constexpr double kConfident = 0.9;
// A smaller probability than e to this power adds nothing to a sum, and counts as that.
constexpr double kLeastLog = -25;
// Stored probabilities are often exactly 0, as when no tree votes for a class.
constexpr double kLeastStoredLog = -14;

// Reads a tensor as rows of classes, a few at a time.
class ClassRows {
 public:
  explicit ClassRows(const Tensor& tensor) : tensor_(tensor) {
    const std::span<const int64_t> dims = tensor.dims();
    if (!IsReal(tensor) || dims.empty() || ElementCount(dims) == 0) return;
    const size_t axis = dims.size() > 3 ? 1 : dims.size() - 1;
    classes_ = dims[axis];
    stride_ = *ElementCount(dims.subspan(axis + 1));
    if (classes_ > 1) rows_ = *ElementCount(dims) / classes_;
  }

  uint64_t size() const { return rows_; }

  // `index` goes up by one with each call.
  absl::StatusOr<std::span<double>> Row(uint64_t index) {
    if (index == end_) ABSL_RETURN_IF_ERROR(LoadFrom(index));
    return std::span(values_).subspan((index - begin_) * classes_, classes_);
  }

 private:
  absl::Status LoadFrom(uint64_t row) {
    constexpr uint64_t kValuesAtOnce = 65'536;
    const uint64_t left = stride_ == 1 ? rows_ - row : stride_ - (row % stride_);
    const uint64_t count = std::clamp<uint64_t>(kValuesAtOnce / classes_, 1, left);
    begin_ = row;
    end_ = row + count;
    values_.resize(count * classes_);
    const uint64_t first = (row / stride_ * classes_ * stride_) + (row % stride_);
    if (stride_ == 1) return ReadReals(tensor_, first, values_);
    std::vector<double> channel(count);
    for (uint64_t c = 0; c < classes_; ++c) {
      ABSL_RETURN_IF_ERROR(ReadReals(tensor_, first + (c * stride_), channel));
      for (uint64_t i = 0; i < count; ++i) values_[(i * classes_) + c] = channel[i];
    }
    return absl::OkStatus();
  }

  const Tensor& tensor_;
  uint64_t classes_ = 0;
  uint64_t stride_ = 1;
  uint64_t rows_ = 0;
  uint64_t begin_ = 0;
  uint64_t end_ = 0;
  std::vector<double> values_;
};

// The logarithm of the sum of e to the power of each value.
double LogOfTotal(std::span<const double> logits, double top) {
  double total = 0;
  for (const double logit : logits) {
    if (logit - top > kLeastLog) total += std::exp(static_cast<float>(logit - top));
  }
  return top + std::log(total);
}

// The chance that another class takes the lead, if the errors in the gaps to the nearest few were
// drawn again.
double ChanceOfAMiss(std::span<const double> expected, std::span<const double> actual, size_t top) {
  constexpr size_t kRivals = 4;
  constexpr double kOutOfReach = 10;
  absl::InlinedVector<std::pair<double, size_t>, kRivals + 1> rivals;
  for (size_t i = 0; i < expected.size(); ++i) {
    const std::pair rival(expected[top] - expected[i], i);
    if (i == top || rival.first >= (rivals.size() < kRivals ? kOutOfReach : rivals.back().first)) {
      continue;
    }
    rivals.insert(std::ranges::upper_bound(rivals, rival), rival);
    if (rivals.size() > kRivals) rivals.pop_back();
  }
  double squares = 0;
  for (const auto& [gap, i] : rivals) {
    squares += std::pow(std::min(actual[top] - actual[i], 2 * kOutOfReach) - gap, 2);
  }
  if (!(squares > 0)) return 0;
  const double spread = std::sqrt(2 * squares / static_cast<double>(rivals.size()));
  double stays = 1;
  for (const auto& [gap, i] : rivals) stays *= 1 - (std::erfc(gap / spread) / 2);
  return 1 - stays;
}

}  // namespace

absl::StatusOr<bool> AreProbabilities(const Tensor& tensor) {
  ClassRows rows(tensor);
  for (uint64_t i = 0; i < rows.size(); ++i) {
    ABSL_ASSIGN_OR_RETURN(const std::span<const double> row, rows.Row(i));
    const double total = std::accumulate(row.begin(), row.end(), 0.0);
    if (!(std::abs(total - 1) < 0.01) || std::ranges::min(row) < -1e-4) return false;
  }
  return rows.size() > 0;
}

absl::Status ClassTally::Add(const Tensor& expected, const Tensor& actual, bool are_probabilities) {
  ClassRows ours(expected);
  ClassRows theirs(actual);
  Sums sums;
  for (uint64_t i = 0; i < ours.size(); ++i) {
    ABSL_ASSIGN_OR_RETURN(const std::span<double> a, ours.Row(i));
    ABSL_ASSIGN_OR_RETURN(const std::span<double> b, theirs.Row(i));
    AddPosition(a, b, are_probabilities, sums);
  }
  misses_.AddSample(sums.misses, sums.positions);
  confident_misses_.AddSample(sums.confident_misses, sums.confident);
  divergence_.AddSample(sums.divergence, sums.positions);
  return absl::OkStatus();
}

void ClassTally::AddPosition(std::span<double> expected, std::span<double> actual,
                             bool are_probabilities, Sums& sums) {
  const size_t top = std::ranges::max_element(expected) - expected.begin();
  const size_t chosen = std::ranges::max_element(actual) - actual.begin();
  const bool agrees = expected[chosen] == expected[top];
  if (are_probabilities) {
    const double least = std::exp(kLeastStoredLog);
    for (size_t i = 0; i < expected.size(); ++i) {
      const double floor = expected[i] > least ? kLeastStoredLog : 2 * kLeastLog;
      for (double* value : {&expected[i], &actual[i]}) {
        *value = *value > least ? std::log(static_cast<float>(*value)) : floor;
      }
    }
  }
  const double expected_total = LogOfTotal(expected, expected[top]);
  const double actual_total = LogOfTotal(actual, actual[chosen]);
  double divergence = 0;
  for (size_t i = 0; i < expected.size(); ++i) {
    const double log = expected[i] - expected_total;
    if (log <= kLeastLog) continue;
    divergence +=
        std::exp(static_cast<float>(log)) * (log - std::max(actual[i] - actual_total, kLeastLog));
  }
  if (!std::isfinite(expected_total + actual_total + divergence)) return;
  const double confidence = std::exp(expected[top] - expected_total);
  const bool is_confident = confidence > kConfident;
  labels_.Add(static_cast<int64_t>(top), confidence,
              confidence - std::exp(expected[chosen] - expected_total));
  likely_misses_ += ChanceOfAMiss(expected, actual, top);
  ++sums.positions;
  sums.misses += agrees ? 0 : 1;
  sums.confident += is_confident ? 1 : 0;
  sums.confident_misses += is_confident && !agrees ? 1 : 0;
  sums.divergence += std::max(divergence, 0.0);
}

void ClassTally::WriteTaskFigures(v1::OutputComparison& figures) const {
  if (positions() < kEnoughPositions) return;
  AddFigure(figures, v1::MEASURE_LOST_SCORE, labels_.lost_share());
  labels_.Write(figures);
}

void ClassTally::Write(v1::OutputComparison& figures) const {
  if (positions() == 0) return;
  figures.set_kl(divergence_.ratio());
  figures.set_agreement((misses_.whole() - misses_.part()) / misses_.whole());
  const double confident = confident_misses_.whole();
  figures.set_confident_positions(static_cast<uint64_t>(confident));
  if (confident == 0) return;
  figures.set_confident_agreement((confident - confident_misses_.part()) / confident);
}

}  // namespace onnxmill
