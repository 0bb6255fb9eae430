#include "engine/analysis/dim.h"

#include <algorithm>
#include <limits>
#include <map>
#include <random>

#include "gtest/gtest.h"

namespace onnxmill {
namespace {

TEST(DimAlgebra, KnowsEqualExpressions) {
  DimAlgebra it;
  const Dim a = it.Named("a");
  const Dim b = it.Named("b");
  EXPECT_EQ(it.Mul(it.Add(a, b), it.Sub(a, b)), it.Sub(it.Mul(a, a), it.Mul(b, b)));
  EXPECT_EQ(it.Div(it.Mul(it.Mul(it.Add(a, b), a), 6), it.Mul(it.Add(b, a), 2)), it.Mul(a, 3));
  EXPECT_EQ(it.Broadcast(it.Broadcast(a, b), a), it.Broadcast(b, a));
  EXPECT_NE(it.Mul(it.Div(a, 2), 2), a);
  EXPECT_NE(it.Unknown(), it.Unknown());
  EXPECT_FALSE(it.IsSize(it.Add(std::numeric_limits<int64_t>::max(), 1)));
}

// Each expression is also worked out in numbers, at one value of the unknowns.
TEST(DimAlgebra, WhatItClaimsHoldsForTheNumbers) {
  for (unsigned seed = 0; seed < 200; ++seed) {
    std::mt19937 random(seed);
    DimAlgebra it;
    std::vector<std::pair<Dim, int64_t>> made = {{1, 1}, {2, 2}, {-1, -1}};
    for (int i = 0; i < 2; ++i) made.emplace_back(it.Unknown(), random() % 5);
    std::map<Dim, int64_t> values(made.begin(), made.end());
    for (int step = 0; step < 60; ++step) {
      const auto [a, x] = made[random() % made.size()];
      const auto [b, y] = made[random() % made.size()];
      EXPECT_EQ(it.IsLess(a, b).value_or(x < y), x < y);
      std::vector<std::pair<Dim, int64_t>> results = {{it.Add(a, b), x + y},
                                                      {it.Sub(a, b), x - y},
                                                      {it.Mul(a, b), x * y},
                                                      {it.Min(a, b), std::min(x, y)},
                                                      {it.Max(a, b), std::max(x, y)}};
      if (y != 0) results.emplace_back(it.Div(a, b), x / y);
      const auto [dim, value] = results[random() % results.size()];
      ASSERT_EQ(values.try_emplace(dim, dim.number().value_or(value)).first->second, value) << seed;
      ASSERT_TRUE(!it.IsSize(dim) || value >= 0) << seed;
      if (std::abs(value) < 1000) made.emplace_back(dim, value);
    }
  }
}

}  // namespace
}  // namespace onnxmill
