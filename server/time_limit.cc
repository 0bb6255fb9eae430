#include "server/time_limit.h"

#include <algorithm>
#include <cmath>

namespace onnxmill {
namespace {

// An early estimate includes the loading of a model, so it has to be far off, and stay so.
constexpr double kFarPast = 4;
constexpr double kLongestDoubtSeconds = 60;

constexpr std::string_view kWayOut =
    ".\nRun it without --server: on Kubernetes as a Job, from the chart onnxmill-job. Or have the "
    "server's --job-timeout raised.";

}  // namespace

absl::Status TimeLimit::Check(const v1::Progress& progress, double elapsed) {
  if (seconds_ == 0) return absl::OkStatus();
  if (elapsed > seconds_) {
    return Error(Reason::kLimitExceeded, "the job ran for the server's limit of ",
                 FormatSeconds(seconds_), kWayOut);
  }
  const v1::RunProgress& run = progress.run();
  if (run.seconds_left() < kFarPast * seconds_) {
    hopeless_since_.reset();
    return absl::OkStatus();
  }
  if (!hopeless_since_) {
    hopeless_since_ = elapsed;
    fraction_then_ = run.fraction();
  }
  const bool has_lasted =
      elapsed - *hopeless_since_ >= std::min(seconds_ / 4, kLongestDoubtSeconds);
  if (!has_lasted || run.fraction() <= fraction_then_) return absl::OkStatus();
  return Error(Reason::kLimitExceeded, "the job would take another ",
               FormatSeconds(std::round(run.seconds_left())), ", and the server's limit is ",
               FormatSeconds(seconds_), kWayOut);
}

}  // namespace onnxmill
