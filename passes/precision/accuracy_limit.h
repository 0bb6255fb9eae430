// The test of a candidate against a pass's limits. Verification's referee judges it, and a margin
// makes the verdict hold on new data.

#pragma once

#include <absl/functional/function_ref.h>

#include <optional>
#include <string>
#include <vector>

#include "engine/verify/referee.h"
#include "onnxmill/v1/optimization.pb.h"
#include "passes/pass.h"
#include "passes/precision/limit_options.h"

namespace onnxmill {

struct Attempt {
  bool is_met = false;
  double drop = 1;
  v1::OutputComparison worst_output;
  std::vector<v1::Assurance> assurances;

  void Describe(v1::TradePoint& point) const;
};

class AccuracyLimit {
 public:
  // Runs `original` on `held_out`. `rounding` sets what `limits` leave open.
  static absl::StatusOr<AccuracyLimit> Of(const Model& original, Samples held_out, Limits limits,
                                          Rounding rounding, PassContext& context);

  // Runs the candidate as users would. Samples that cannot judge it are an error.
  absl::StatusOr<Attempt> Try(absl::StatusOr<Model> candidate);
  // The same, and the report has what the samples prove of the last one that does.
  absl::StatusOr<bool> IsMetBy(absl::StatusOr<Model> candidate);

  // What was wrong with the last candidate, as a sentence.
  const std::string& fault() const { return fault_; }
  // The error for a search that has failed. `last` describes that candidate: "with 2 of 3 layers in
  // float".
  absl::Status Refusal(std::string_view last, std::string_view advice) const;

 private:
  AccuracyLimit(Model original, const Samples& samples, Limits limits, Rounding rounding,
                PassContext& context);

  absl::Status CheckCanTell(const Score& score) const;
  // Adds the drop and the margins of a run.
  void Weigh(const Score& score, const Tallies& run, Attempt& attempt);

  PassContext& context_;
  Referee referee_;
  Limits limits_;
  Criteria criteria_;
  size_t samples_;
  bool has_real_samples_;
  std::string fault_;
};

// What verification is to be given for `limits`: a large drop lifts its defaults.
v1::Tolerance ToleranceFor(const Limits& limits);

// The job does the same to its result, after the last pass.
absl::Status AvoidAllTraps(Model& model, const PassContext& context);

// The least count below `n` that passes, given that any larger one does too. It tries 0 first and
// doubles its steps, so a small answer takes few tries. If none passes, the last try was n - 1.
absl::StatusOr<std::optional<size_t>> LeastThatPasses(
    size_t n, absl::FunctionRef<absl::StatusOr<bool>(size_t)> passes);

}  // namespace onnxmill
