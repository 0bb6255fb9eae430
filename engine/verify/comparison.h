// Figures for how far one output is from another, gathered a sample at a time.

#pragma once

#include <span>
#include <vector>

#include "engine/verify/class_tally.h"

namespace onnxmill {

// A score at or below this is masked out. The mildest mask in use is -10000.
inline constexpr double kMaskLevel = -9000;

class OutputTally {
 public:
  // Probabilities are known by their values, whatever `kind` is.
  explicit OutputTally(ScoreKind kind = ScoreKind::kNone) : kind_(kind) {}

  absl::Status Add(size_t sample, std::span<const Tensor> expected, std::span<const Tensor> given);

  // Another structure, shape or kind of type makes its verdict VERDICT_DIFFERS. It has none
  // otherwise.
  v1::OutputComparison Figures() const;
  void DropScores() {
    kind_ = ScoreKind::kNone;
    scores_ = {};
  }
  ScoreKind kind() const { return kind_; }
  size_t worst_sample() const { return worst_sample_; }
  // How many things its agreement is a share of.
  uint64_t positions() const { return scores_.positions() > 0 ? scores_.positions() : labels_; }
  uint64_t labels() const { return labels_; }
  // Whether the original's output was ever not empty.
  bool has_values() const { return has_values_; }

  void serialize(auto& archive) {
    archive(kind_, has_values_, extremes_, signal_, noise_, labels_, other_labels_, scores_,
            worst_sample_, worst_);
  }

 private:
  // These two return how bad the sample is.
  absl::StatusOr<double> AddReals(std::span<const Tensor> expected, std::span<const Tensor> actual);
  absl::StatusOr<double> AddLabels(std::span<const Tensor> expected,
                                   std::span<const Tensor> actual);
  absl::Status AddScores(std::span<const Tensor> expected, std::span<const Tensor> actual);
  void Rank(size_t sample, double badness);

  ScoreKind kind_;
  bool has_values_ = false;
  v1::OutputComparison extremes_;
  // Squares of float64 values need the wider range.
  long double signal_ = 0;
  long double noise_ = 0;
  uint64_t labels_ = 0;
  uint64_t other_labels_ = 0;
  ClassTally scores_;
  size_t worst_sample_ = 0;
  double worst_ = -1;
};

// One for each of a pairing's outputs.
using Tallies = std::vector<OutputTally>;

}  // namespace onnxmill
