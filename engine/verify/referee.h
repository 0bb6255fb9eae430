// The one place that runs a model against its original. Verification and the passes' searches both
// ask it, so a limit means the same to both.

#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "engine/runtime/checkpoint.h"
#include "engine/samples/samples.h"
#include "engine/verify/reference.h"
#include "engine/verify/score.h"  // IWYU pragma: export

namespace onnxmill {

// The runs to make of a candidate. If none of those that are asked for applies, it gets a plain
// one.
struct RunKinds {
  bool plain = false;      // Each node computes what its definition says.
  bool emulated = false;   // With its 16-bit values really rounded, if it has any.
  bool optimized = false;  // As users run it, if ONNX Runtime's optimizer takes the original.
  bool timed = false;  // That run is timed in turns with the original, and its kernels are counted.
};

// A model to be scored, loaded for each kind of run.
struct Candidate {
  Runner runner;
  std::optional<Runner> emulated;
  Criteria criteria;
  Score blank;  // What is known before any run.
};

// Holds an original and its outputs on some samples, and scores candidates against them. Each run
// is a forked process, so a crash or a refusal of a candidate is part of its score, never an error.
//
// The samples go through in rounds, whose outputs fit a bounded scratch space. With more than one
// round, the original is run again for each call.
class Referee {
 public:
  // `trials` and `spill` have to outlive it and its candidates.
  Referee(Model original, const TrialSettings& trials, Spill& spill)
      : original_(std::move(original), trials, spill), trials_(trials), spill_(spill) {}

  const Model& original() const { return original_.model(); }

  absl::StatusOr<Candidate> Prepare(Model model, Pairing pairing, Criteria criteria) const;

  // From now on, a sample that the original refuses is a BAD_SAMPLE error.
  void BlameSamples() { blames_samples_ = true; }

  // Runs the original on the first round, and fails with CANNOT_CONVERT if it does not run. First
  // it refuses a budget that the original or one of `candidates` would not fit.
  absl::Status UseSamples(Samples samples, std::span<const Candidate> candidates = {});
  // How many values the original's outputs have in the latest round.
  uint64_t output_values() const { return reference_.values(); }

  // It fails with BAD_USAGE if a limit for scores would apply to no output.
  absl::StatusOr<std::vector<Score>> Run(std::span<const Candidate> candidates, RunKinds kinds);
  // For a candidate that has the original's inputs and outputs.
  absl::StatusOr<Score> Run(Model candidate, const Criteria& criteria, RunKinds kinds);

  // These add to a score, and leave it as it is if their runs cannot be made.
  // The outputs of a second run on a few samples, with each model's own caches and states.
  absl::Status RunSecondStep(const Candidate& candidate, Score& score);
  // How much the original's outputs change when only its rounding does.
  absl::Status MeasureWobble(Score& score);
  // Where the error enters, on the worst samples.
  absl::Status FindLayers(const Candidate& candidate, const OriginalNames& renamed, Score& score);

 private:
  // A run that ONNX Runtime refuses or crashes in is a finding. Any other error ends the job.
  static absl::Status NoteFailure(const absl::Status& status, std::optional<std::string>& failure);

  Selection Round(size_t begin) const { return samples_->Range(begin, begin + round_size_); }
  absl::Status EnterRound(size_t begin);
  absl::Status RepeatIfRandom();
  absl::Status TryOptimizer();
  absl::Status Time(const Candidate& candidate, Score& score);
  absl::Status RunRound(const Candidate& candidate, RunKinds kinds, Score& score) const;
  absl::StatusOr<RunSummary> Compare(const Runner& runner, const RunOptions& options,
                                     const Criteria& criteria, Score& score, RunScore& run) const;

  Runner original_;
  const TrialSettings& trials_;
  Spill& spill_;
  std::optional<Samples> samples_;
  bool blames_samples_ = false;
  size_t round_size_ = 1;
  std::optional<size_t> round_;  // The first sample of those that `reference_` has.
  std::map<size_t, Checkpoint::Mark> saved_rounds_;  // By their first samples.
  Reference reference_;
  OwnFigures repeated_;
  std::optional<bool> optimizer_takes_original_;
  v1::Verification facts_;
};

}  // namespace onnxmill
