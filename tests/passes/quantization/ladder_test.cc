#include "passes/quantization/ladder.h"

#include <gmock/gmock.h>

#include <random>

namespace onnxmill {
namespace {

using LadderParts = std::vector<std::vector<LadderOption>>;

LadderParts RandomParts(size_t count, unsigned seed) {
  std::mt19937 random(seed);
  std::uniform_real_distribution<double> share(0.2, 1);
  LadderParts parts(count);
  for (std::vector<LadderOption>& options : parts) {
    options = {{1, 0}};
    for (int i = 0; i < 2; ++i) options.emplace_back(share(random), std::pow(share(random), 6));
  }
  return parts;
}

LadderOption TotalOf(const LadderParts& parts, const Rung& rung) {
  LadderOption total = {};
  for (size_t i = 0; i < parts.size(); ++i) {
    total = {total.cost + parts[i][rung[i]].cost, total.harm + parts[i][rung[i]].harm};
  }
  return total;
}

TEST(Ladder, NoChoiceBeatsARungInBothCostAndHarm) {
  for (unsigned seed = 0; seed < 30; ++seed) {
    const LadderParts parts = RandomParts(4, seed);
    const std::vector<Rung> ladder = LadderOf(parts, 0);
    EXPECT_EQ(TotalOf(parts, ladder.back()).harm, 0);
    for (size_t code = 0; code < 81; ++code) {
      const LadderOption other = TotalOf(parts, {code % 3, code / 3 % 3, code / 9 % 3, code / 27});
      EXPECT_LE(TotalOf(parts, ladder.front()).cost, other.cost);
      for (const Rung& rung : ladder) {
        const LadderOption own = TotalOf(parts, rung);
        EXPECT_FALSE(other.cost < own.cost - 1e-9 && other.harm < own.harm - 1e-9) << seed;
      }
    }
  }
}

TEST(Ladder, HasNoMoreRungsForMoreParts) {
  EXPECT_THAT(LadderOf(RandomParts(5000, 1), 0).size(),
              ::testing::AllOf(::testing::Gt(15), ::testing::Lt(40)));
}

}  // namespace
}  // namespace onnxmill
