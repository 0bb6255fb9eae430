#include "server/watchdog.h"

#include <latch>

#include "gmock/gmock.h"

namespace onnxmill {
namespace {

using std::chrono_literals::operator""s;

TEST(Patience, ATransferAtTheRateGoesOnAndASlowerOneRunsOut) {
  Patience patience(60s, 1000);
  for (int i = 0; i < 100; ++i) patience.Record(50s, 50'000);
  EXPECT_EQ(patience.left(), 60s);
  for (int i = 0; i < 6; ++i) patience.Record(20s, 10'000);
  EXPECT_EQ(patience.left(), 0s);
}

TEST(Patience, AFastStartBuysNoMoreThanTheLimit) {
  Patience patience(60s, 1000);
  patience.Record(0s, 4'000'000);
  EXPECT_EQ(patience.left(), 60s);
}

TEST(Patience, WithoutARateOnlySilenceCounts) {
  Patience patience(60s, 0);
  patience.Record(59s, 0);
  EXPECT_EQ(patience.left(), 60s);
}

TEST(Watchdog, InterruptsOnlyWhatIsLate) {
  Watchdog watchdog;
  std::vector<std::jthread> threads(8);
  for (std::jthread& thread : threads) {
    thread = std::jthread([&] {
      std::latch interrupted(1);
      EXPECT_FALSE(
          watchdog.Guard(0s, [&] { interrupted.wait(); }, [&] { interrupted.count_down(); }));
      EXPECT_TRUE(watchdog.Guard(3600s, [] {}, [] { ADD_FAILURE(); }));
    });
  }
}

}  // namespace
}  // namespace onnxmill
