#include "engine/verify/margin.h"

#include <gmock/gmock.h>

#include <random>

#include "engine/verify/drop.h"
#include "tests/support/protos.h"
#include "tests/support/status.h"

namespace onnxmill {
namespace {

// Each sample has one row of ten logits, and the candidate adds noise of `spread` to each.
OutputTally NoisyLogits(int samples, float spread, unsigned seed) {
  std::mt19937 random(seed);
  std::normal_distribution<float> normal;
  OutputTally tally(ScoreKind::kLogits, Purpose{v1::ROLE_LOGITS});
  for (int i = 0; i < samples; ++i) {
    Floats exact(10);
    for (float& it : exact) it = 3 * normal(random);
    Floats noisy = exact;
    for (float& it : noisy) it += spread * normal(random);
    const std::array pair = {Tensor::OfFloats(exact, Ints{1, 10}),
                             Tensor::OfFloats(noisy, Ints{1, 10})};
    EXPECT_TRUE(tally.Add(i, std::span(pair).first(1), std::span(pair).last(1)).ok());
  }
  return tally;
}

Margin AgreementMargin(const OutputTally& tally, double limit) {
  v1::Tolerance limits;
  limits.set_min_agreement(limit);
  return MarginsOf(tally, limits, tally.positions()).front();
}

TEST(Margin, IsTheExactBinomialTest) {
  for (const auto& [misses, least] : {std::pair(0, 149), {1, 236}, {2, 313}, {10, 845}}) {
    EXPECT_LE(GreatestRate(misses, least), 0.02);
    EXPECT_GT(GreatestRate(misses, least - 1), 0.02);
  }
  EXPECT_EQ(GreatestRate(5, 5), 1);
}

TEST(Margin, SeldomAcceptsACandidateThatIsJustPastItsLimit) {
  const double truth = NoisyLogits(20'000, 0.2F, 0).Figures().agreement();
  int accepted = 0;
  int seemed_to_pass = 0;
  for (unsigned seed = 1; seed <= 100; ++seed) {
    const OutputTally tally = NoisyLogits(250, 0.2F, seed);
    accepted += AgreementMargin(tally, truth + 0.002).is_enough ? 1 : 0;
    seemed_to_pass += tally.Figures().agreement() >= truth + 0.002 ? 1 : 0;
  }
  EXPECT_LE(accepted, 8);
  EXPECT_GT(seemed_to_pass, 25);
}

TEST(Margin, EstimatesFromTheScoresWithLessErrorThanACountHas) {
  const double truth = NoisyLogits(20'000, 0.1F, 0).Figures().agreement();
  double smooth = 0;
  double counted = 0;
  for (unsigned seed = 1; seed <= 100; ++seed) {
    const OutputTally tally = NoisyLogits(50, 0.1F, seed);
    smooth += std::pow(AgreementMargin(tally, 0.99).assurance.estimate() - truth, 2);
    counted += std::pow(tally.Figures().agreement() - truth, 2);
  }
  EXPECT_LT(smooth, counted / 2);
}

TEST(Margin, GoesByTheEstimateOnTooFewSamplesAndSaysHowManyWouldDo) {
  const Margin few = AgreementMargin(NoisyLogits(40, 0.001F, 1), 0.99);
  EXPECT_TRUE(few.is_enough);
  EXPECT_FALSE(few.assurance.is_proven());
  EXPECT_NEAR(few.assurance.bound(), 0.928, 0.001);
  const int needed = static_cast<int>(few.assurance.samples_needed());
  EXPECT_TRUE(AgreementMargin(NoisyLogits(needed, 0.001F, 1), 0.99).assurance.is_proven());
  EXPECT_FALSE(AgreementMargin(NoisyLogits(40, 1, 1), 0.99).is_enough);
}

TEST(Margin, BoundsAMeanOnlyFromThirtySamples) {
  v1::Tolerance limits;
  limits.set_max_kl(1);
  EXPECT_FALSE(MarginsOf(NoisyLogits(29, 0.3F, 1), limits, 29).front().assurance.has_bound());
  const OutputTally tally = NoisyLogits(30, 0.3F, 1);
  limits.set_max_kl(1.01 * tally.Figures().kl());
  const Margin margin = MarginsOf(tally, limits, 30).front();
  EXPECT_GT(margin.assurance.bound(), limits.max_kl());
  EXPECT_FALSE(margin.is_enough);
}

TEST(Drop, GrowsWithTheNoise) {
  EXPECT_EQ(DropOf(NoisyLogits(200, 0, 1)), 0);
  EXPECT_LT(DropOf(NoisyLogits(200, 0.1F, 1)), 0.01);
  EXPECT_GT(DropOf(NoisyLogits(200, 1.5F, 1)), kDropAtTheDefaultLimits);
}

TEST(Margin, ThePositionsOfOneSampleProveNoMoreThanOneDoes) {
  OutputTally tally;
  const std::array labels = {Tensor::OfInts(Ints(256, 1), Ints{256})};
  for (int i = 0; i < 30; ++i) EXPECT_TRUE(tally.Add(i, labels, labels).ok());
  EXPECT_NEAR(AgreementMargin(tally, 0.99).assurance.bound(), 0.905, 0.001);
}

TEST(Drop, HiddenStatesWithAnErrorOfAnEighthLoseMoreThanAPercent) {
  const auto drop_at = [](float error) {
    const std::vector<float> exact = Noise(4096, 1);
    std::vector<float> noisy = Noise(4096, 2);
    for (size_t i = 0; i < exact.size(); ++i) noisy[i] = exact[i] + (error * noisy[i]);
    OutputTally tally(ScoreKind::kFeatures, Purpose{v1::ROLE_FEATURES});
    const Tensor expected = Tensor::OfFloats(exact, Ints{1, 64, 64});
    const Tensor actual = Tensor::OfFloats(noisy, Ints{1, 64, 64});
    Must(tally.Add(0, {&expected, 1}, {&actual, 1}, {}));
    return DropOf(tally);
  };
  EXPECT_GT(drop_at(0.125F), 0.01);
  EXPECT_LT(drop_at(0.08F), 0.01);
}

}  // namespace
}  // namespace onnxmill
