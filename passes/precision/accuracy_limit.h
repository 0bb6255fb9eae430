// The options by which users hold a lossy pass to an accuracy, and the test of a candidate against
// them. They are verification's limits, and the same referee judges them.

#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "engine/verify/referee.h"
#include "passes/pass.h"

namespace onnxmill {

// `options`, and one more for each limit.
std::vector<OptionDescriptor> WithLimitOptions(std::vector<OptionDescriptor> options,
                                               bool has_samples_anyway = false);
bool HasLimit(const PassOptions& options);

class AccuracyLimit {
 public:
  // Runs `original` on `held_out`. `rounding` sets the limits that the options leave open.
  static absl::StatusOr<AccuracyLimit> Of(const Model& original, Samples held_out,
                                          Rounding rounding, PassContext& context);

  // Runs the candidate as users would. An output that cannot be judged is an error.
  absl::StatusOr<bool> IsMetBy(absl::StatusOr<Model> candidate);

  // The error for a search that has failed. It quotes what was wrong with the last candidate, which
  // `last` describes: "with 2 of 3 layers in float".
  absl::Status Refusal(std::string_view last, std::string_view advice) const;

 private:
  AccuracyLimit(Model original, size_t samples, Rounding rounding, PassContext& context);

  absl::Status CheckCanTell(const Score& score) const;

  PassContext& context_;
  Referee referee_;
  Criteria criteria_;
  size_t samples_;
  std::string fault_;
};

// The least count below `n` that passes, given that any larger one does too. It tries 0 first and
// doubles its steps, so a small answer takes few tries. If none passes, the last try was n - 1.
absl::StatusOr<std::optional<size_t>> LeastThatPasses(
    size_t n, absl::FunctionRef<absl::StatusOr<bool>(size_t)> passes);

}  // namespace onnxmill
