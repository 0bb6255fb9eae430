#include "client/retry.h"

#include <random>

#include "gmock/gmock.h"

namespace onnxmill::client {
namespace {

using std::chrono_literals::operator""ms;
using std::chrono_literals::operator""s;

class RetryTest : public ::testing::Test {
 protected:
  std::optional<Clock::duration> After(Reason reason, std::chrono::milliseconds hint = 0ms,
                                       Clock::duration elapsed = 0s) {
    return policy_.DelayAfter(Error(reason, ""), hint, elapsed, random_);
  }

  RetryPolicy policy_{3, 60s};
  std::mt19937_64 random_{1};
};

TEST_F(RetryTest, DoublesTheWaitAndThenGivesUp) {
  for (const auto least : {100ms, 200ms, 400ms}) {
    EXPECT_THAT(
        After(Reason::kUnreachable),
        ::testing::Optional(::testing::AllOf(::testing::Gt(least), ::testing::Le(1.5 * least))));
  }
  EXPECT_EQ(After(Reason::kChecksumMismatch), std::nullopt);
}

TEST_F(RetryTest, WaitsForABusyServerByTimeAndNeverLessThanItsHint) {
  for (int i = 0; i < 2000; ++i) {
    const std::chrono::milliseconds hint(random_() % 3000);
    EXPECT_THAT(After(Reason::kBusy, hint, 59s),
                ::testing::Optional(::testing::AllOf(::testing::Ge(hint), ::testing::Le(4500ms))));
  }
  EXPECT_EQ(After(Reason::kBusy, 0ms, 60s), std::nullopt);
  EXPECT_NE(After(Reason::kUnreachable), std::nullopt);
}

TEST_F(RetryTest, DoesNotRepeatWhatWouldFailAgain) {
  for (const Reason reason : {Reason::kNotAModel, Reason::kLimitExceeded, Reason::kUnauthenticated,
                              Reason::kTimeout, Reason::kWorkerCrashed, Reason::kCancelled}) {
    EXPECT_EQ(After(reason), std::nullopt);
  }
  EXPECT_EQ(After(Reason::kBusy, -1ms), std::nullopt);
  policy_ = RetryPolicy(0, 60s);
  EXPECT_EQ(After(Reason::kBusy), std::nullopt);
}

}  // namespace
}  // namespace onnxmill::client
