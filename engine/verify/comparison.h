// Figures for how far one output is from another, gathered a sample at a time.

#pragma once

#include <optional>
#include <span>
#include <vector>

#include "engine/verify/channel_tally.h"
#include "engine/verify/class_tally.h"
#include "engine/verify/label_tally.h"
#include "engine/verify/lists.h"

namespace onnxmill {

// A score at or below this is masked out. The mildest mask in use is -10000.
inline constexpr double kMaskLevel = -9000;

// What an output is for, where that calls for figures of its task.
struct Purpose {
  void serialize(auto& archive) {
    archive(role, holds_confidences, is_beside_boxes, is_on_real_inputs);
  }

  v1::Role role = v1::ROLE_UNSPECIFIED;
  bool holds_confidences = false;
  bool is_beside_boxes = false;   // It has the scores of another output's boxes.
  bool is_on_real_inputs = true;  // Made-up ones have no task, but their lists too have no order.
};

class OutputTally {
 public:
  // Probabilities are known by their values, whatever `kind` is.
  explicit OutputTally(ScoreKind kind = ScoreKind::kNone, std::optional<Purpose> purpose = {})
      : kind_(kind), purpose_(purpose) {}

  // For boxes, `scores` is the original's output that says which of them are detections.
  absl::Status Add(size_t sample, std::span<const Tensor> original,
                   std::span<const Tensor> converted, std::span<const Tensor> scores = {});

  // For a list, after MatchLists.
  absl::Status Add(size_t sample, const ListPair& list);

  // Another structure, shape or kind of type makes its verdict VERDICT_DIFFERS. It has none
  // otherwise.
  v1::OutputComparison Figures() const;
  void DropScores() {
    kind_ = ScoreKind::kNone;
    scores_ = {};
  }
  ScoreKind kind() const { return kind_; }
  const std::optional<Purpose>& purpose() const { return purpose_; }
  bool Has(v1::Role role) const { return purpose_ && purpose_->role == role; }
  size_t worst_sample() const { return worst_sample_; }
  // How many things its agreement is a share of.
  uint64_t positions() const { return scores_.positions() > 0 ? scores_.positions() : labels(); }
  uint64_t labels() const { return static_cast<uint64_t>(mismatches_.whole()); }
  const ClassTally& scores() const { return scores_; }
  const RatioTally& mismatches() const { return mismatches_; }
  const RatioTally& squared_error() const { return squared_error_; }
  // Of boxes, or of the rows of a list.
  const LostShare& lost() const { return lost_; }
  // Whether a model that had lost its task would show in it. One label throughout would not, and
  // neither would boxes that hold no detection.
  bool is_telling() const;
  // Whether the original's output was ever not empty.
  bool has_values() const { return has_values_; }

  void serialize(auto& archive) {
    archive(kind_, has_values_, is_scored_, extremes_, signal_, noise_, squared_error_, mismatches_,
            scores_, worst_sample_, worst_, purpose_, channels_, by_label_, lost_);
  }

 private:
  // These two return how bad the sample is.
  absl::StatusOr<double> AddReals(std::span<const Tensor> expected, std::span<const Tensor> actual);
  absl::StatusOr<double> AddLabels(std::span<const Tensor> expected,
                                   std::span<const Tensor> actual);
  absl::Status AddScores(std::span<const Tensor> expected, std::span<const Tensor> actual);
  void WriteTaskFigures(v1::OutputComparison& figures) const;
  bool HasATask() const { return purpose_ && purpose_->is_on_real_inputs; }
  void Rank(size_t sample, double badness);

  ScoreKind kind_;
  std::optional<Purpose> purpose_;
  bool has_values_ = false;
  bool is_scored_ = false;  // Whether another output has said which of its boxes count.
  v1::OutputComparison extremes_;
  // Squares of float64 values need the wider range.
  long double signal_ = 0;
  long double noise_ = 0;
  RatioTally squared_error_;
  RatioTally mismatches_;
  ClassTally scores_;
  ChannelTally channels_;
  LabelTally by_label_;
  LostShare lost_;
  size_t worst_sample_ = 0;
  double worst_ = -1;
};

// One for each of a pairing's outputs.
using Tallies = std::vector<OutputTally>;

}  // namespace onnxmill
