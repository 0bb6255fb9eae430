#include "server/time_limit.h"

#include "tests/support/status.h"

namespace onnxmill {
namespace {

v1::Progress Estimate(double fraction, double seconds_left) {
  v1::Progress progress;
  progress.mutable_run()->set_fraction(fraction);
  progress.mutable_run()->set_seconds_left(seconds_left);
  return progress;
}

TEST(TimeLimit, AJobOfHoursIsToldInItsFirstMinute) {
  TimeLimit limit(3600);
  Must(limit.Check(Estimate(0.001, 20'000), 20));
  Must(limit.Check(Estimate(0.002, 20'000), 40));
  EXPECT_THAT(limit.Check(Estimate(0.004, 20'000), 80), Fails(Reason::kLimitExceeded, "as a Job"));
}

TEST(TimeLimit, AnEstimateThatIsStaleOrFallsEndsNothing) {
  TimeLimit limit(3600);
  Must(limit.Check(Estimate(0.001, 20'000), 20));
  Must(limit.Check(Estimate(0.001, 20'000), 200));
  Must(limit.Check(Estimate(0.1, 5000), 210));
  Must(limit.Check(Estimate(0.2, 20'000), 220));
  EXPECT_THAT(limit.Check({}, 3601), Fails(Reason::kLimitExceeded, "server's limit"));
  Must(TimeLimit(0).Check(Estimate(0.1, 1e9), 1e6));
}

}  // namespace
}  // namespace onnxmill
