#include "client/retry.h"

#include <random>

#include "gmock/gmock.h"

namespace onnxmill::client {
namespace {

using std::chrono_literals::operator""ms;
using std::chrono_literals::operator""s;

class RetryTest : public ::testing::Test {
 protected:
  std::optional<Clock::duration> After(Reason reason, std::chrono::milliseconds hint = 0ms) {
    return policy_.DelayAfter(Error(reason, ""), hint, random_);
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
  Clock::duration waited = {};
  while (waited < 60s) {
    const std::chrono::milliseconds hint(random_() % 3000);
    const Clock::duration delay = After(Reason::kBusy, hint).value_or(-1s);
    ASSERT_THAT(delay, ::testing::AllOf(::testing::Ge(hint), ::testing::Le(4500ms)));
    waited += delay;
  }
  EXPECT_EQ(After(Reason::kBusy), std::nullopt);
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

TEST(RetryPolicy, LooksForAFreeWorkerAFewTimesAndThenQueues) {
  std::mt19937 random(1);
  RetryPolicy policy(1, kDefaultBusyWait);
  int tries = 0;
  for (; policy.needs_a_free_worker(); ++tries) {
    ASSERT_TRUE(policy.DelayAfter(Error(Reason::kNoFreeWorker, ""), {}, random));
  }
  EXPECT_EQ(tries, 7);
  EXPECT_TRUE(policy.DelayAfter(Error(Reason::kUnreachable, ""), {}, random));
  EXPECT_FALSE(RetryPolicy(0, kDefaultBusyWait).needs_a_free_worker());
}

TEST(RetryPolicy, ARemoteServerHasTheTimeThatAPodTakes) {
  std::mt19937 random(1);
  RetryPolicy policy(5, kDefaultBusyWait, /*is_remote=*/true);
  Clock::duration waited = {};
  while (const auto delay = policy.DelayAfter(Error(Reason::kUnreachable, ""), {}, random)) {
    waited += *delay;
  }
  EXPECT_GT(waited, 50s);
  EXPECT_LT(waited, 80s);
}

}  // namespace
}  // namespace onnxmill::client
