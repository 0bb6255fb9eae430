// Figures for outputs that rank classes: logits and probabilities.

#pragma once

#include <cstdint>

#include "base/error.h"
#include "engine/ir/tensor.h"
#include "engine/verify/label_tally.h"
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
  uint64_t positions() const { return positions_; }
  void Write(v1::OutputComparison& figures) const;
  void WriteTaskFigures(v1::OutputComparison& figures) const;

  void serialize(auto& archive) {
    archive(positions_, agreeing_, confident_, confident_and_agreeing_, divergence_, labels_);
  }

 private:
  void AddPosition(std::span<double> expected, std::span<double> actual, bool are_probabilities);

  uint64_t positions_ = 0;
  uint64_t agreeing_ = 0;
  uint64_t confident_ = 0;
  uint64_t confident_and_agreeing_ = 0;
  double divergence_ = 0;
  LabelTally labels_;
};

}  // namespace onnxmill
