// Figures for outputs that rank classes: logits and probabilities.

#pragma once

#include <cstdint>

#include "base/error.h"
#include "engine/ir/tensor.h"
#include "engine/verify/label_tally.h"
#include "engine/verify/ratio_tally.h"
#include "onnxmill/v1/verification.pb.h"

namespace onnxmill {

// How sure it is that an output's numbers rank classes, from least to most.
enum class ScoreKind : uint8_t {
  // Hidden states or an embedding, of which only the direction counts. Or a mask, whose edges move.
  kFeatures,
  kNone,
  kAsked,         // The user gave a limit for scores.
  kLikelyLogits,  // A dense layer makes it, as one makes a regression or an embedding too.
  kLogits,
  kProbabilities,
};

// Whether they add up to 1 over the classes. Those are the last axis, or the channels of an image.
absl::StatusOr<bool> AreProbabilities(const Tensor& tensor);

class ClassTally {
 public:
  // Both have the same dims. It passes over a tensor of fewer than two classes.
  absl::Status Add(const Tensor& expected, const Tensor& actual, bool are_probabilities);
  uint64_t positions() const { return static_cast<uint64_t>(misses_.whole()); }
  // The positions whose top class changes.
  const RatioTally& misses() const { return misses_; }
  const RatioTally& confident_misses() const { return confident_misses_; }
  const RatioTally& divergence() const { return divergence_; }
  // How many misses errors of this size make on average. It varies far less than their count.
  double likely_misses() const { return likely_misses_; }

  void Write(v1::OutputComparison& figures) const;
  void WriteTaskFigures(v1::OutputComparison& figures) const;

  void serialize(auto& archive) {
    archive(misses_, confident_misses_, divergence_, likely_misses_, labels_);
  }

 private:
  struct Sums {
    double positions = 0;
    double misses = 0;
    double confident = 0;
    double confident_misses = 0;
    double divergence = 0;
  };

  void AddPosition(std::span<double> expected, std::span<double> actual, bool are_probabilities,
                   Sums& sums);

  RatioTally misses_;
  RatioTally confident_misses_;
  RatioTally divergence_;
  double likely_misses_ = 0;
  LabelTally labels_;
};

}  // namespace onnxmill
