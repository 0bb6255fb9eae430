#include "engine/tensor/grid_search.h"

#include <tuple>

#include "gtest/gtest.h"
#include "tests/support/protos.h"

namespace onnxmill {
namespace {

GridRules RulesFor(int bits, bool symmetric, CodeLayout layout) {
  return GridRules::Of(
      {.type = DataType::kFloat, .bits = bits, .symmetric = symmetric, .layout = layout});
}

TEST(GridRules, AGridJustSpansItsRange) {
  using enum CodeLayout;
  for (const auto& [rules, low, high, scale, zero] :
       std::vector<std::tuple<GridRules, float, float, float, float>>{
           {RulesFor(8, false, kPlain), -55, 200, 1, 55},
           {RulesFor(4, false, kPlain), -1, 2, 0.2F, 5},
           {RulesFor(4, false, kLines), -30, 0, 2, 15},
           // Plain int8 goes from -127 to 127, and int4 from -8 to 7.
           {RulesFor(8, true, kPlain), -254, 3, 2, 128},
           {RulesFor(4, true, kPlain), -16, 7, 2, 8},
           {RulesFor(4, true, kPlain), -8, 21, 3, 8},
           // MatMulNBits takes a negative scale, so either extreme gets the code -8.
           {RulesFor(4, true, kLines), -16, 7, 2, 8},
           {RulesFor(4, true, kLines), -7, 16, -2, 8}}) {
    EXPECT_FLOAT_EQ(rules.ScaleFor(low, high), scale) << low << " " << high;
    EXPECT_EQ(rules.ZeroFor(low, scale), zero) << low << " " << high;
  }
}

TEST(SearchGrids, ComesNearTheBestOfAllGridsAndNeverErrsMoreThanTheWholeRange) {
  for (const bool symmetric : {false, true}) {
    const GridRules rules = RulesFor(4, symmetric, CodeLayout::kPlain);
    double found_total = 0;
    double best_total = 0;
    for (unsigned seed = 1; seed <= 12; ++seed) {
      const std::vector<float> values = Noise(32, seed);
      std::vector<float> importance = Noise(32, 100 + seed);
      for (float& it : importance) it = (it * it) + 0.01F;
      const auto error = [&](float scale, float zero) {
        double sum = 0;
        for (size_t i = 0; i < values.size(); ++i) {
          const float code = std::clamp(std::nearbyint(values[i] / scale) + zero, 0.0F, 15.0F);
          sum += importance[i] * std::pow(((code - zero) * scale) - values[i], 2);
        }
        return sum;
      };
      const auto [low, high] = std::ranges::minmax(values);
      const float whole = rules.ScaleFor(low, high);
      double best = INFINITY;
      for (int step = 100; step < 300; ++step) {
        for (int zero = symmetric ? 8 : 5; zero <= (symmetric ? 8 : 10); ++zero) {
          best = std::min(best,
                          error(whole * static_cast<float>(step) / 200, static_cast<float>(zero)));
        }
      }
      float scale = 0;
      float zero = 0;
      SearchGrids(values.data(), 1, importance, rules, &scale, &zero);
      EXPECT_LE(error(scale, zero), 1.0001 * error(whole, rules.ZeroFor(low, whole))) << seed;
      found_total += error(scale, zero);
      best_total += best;
    }
    EXPECT_LT(found_total, 1.1 * best_total) << symmetric;
  }
}

}  // namespace
}  // namespace onnxmill
