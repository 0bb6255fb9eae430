// The options by which users hold a lossy pass to an accuracy. They are verification's limits, and
// one on the estimate of the task's score.

#pragma once

#include <absl/functional/function_ref.h>

#include <optional>
#include <string>
#include <vector>

#include "onnxmill/v1/verification.pb.h"
#include "passes/pass.h"

namespace onnxmill {

inline constexpr double kUsualDrop = 0.01;

struct Limits {
  v1::Tolerance given;
  std::optional<double> max_drop;
};

// `options`, and one more for each limit.
std::vector<OptionDescriptor> WithLimitOptions(std::vector<OptionDescriptor> options,
                                               bool has_samples_anyway = false);

// A job turns it on by itself after a failed check.
OptionDescriptor KeepHarmfulOption();

bool HasLimit(const PassOptions& options);
Limits LimitsOf(const PassOptions& options);
// The keys and values that it reads them from.
std::vector<std::pair<std::string_view, std::string>> OptionsFor(const Limits& limits);

// A verdict's reason without its advice. Clients would spell a limit in backticks as their own
// flag.
std::string FaultIn(const v1::Verification& verification);

bool AnyDeciding(const v1::Verification& verification,
                 absl::FunctionRef<bool(const v1::OutputComparison&)> test);

// A candidate must not pass only because no output has the figures that the user has limited.
absl::Status CheckALimitApplies(const v1::Verification& verification, const v1::Tolerance& given);

}  // namespace onnxmill
