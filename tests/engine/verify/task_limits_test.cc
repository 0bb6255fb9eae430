#include <algorithm>
#include <numeric>
#include <random>

#include "engine/verify/tolerance.h"
#include "tests/support/protos.h"
#include "tests/support/status.h"

namespace onnxmill {
namespace {

using ::testing::ElementsAre;
using ::testing::IsEmpty;

Floats Gaussian(size_t count, unsigned seed, float mean = 0, float deviation = 1) {
  std::mt19937 random(seed);
  std::normal_distribution<float> normal(mean, deviation);
  Floats values(count);
  for (float& value : values) value = normal(random);
  return values;
}

Floats WithNoise(Floats values, float deviation, float factor = 1) {
  const Floats noise = Gaussian(values.size(), 99, 0, deviation);
  for (size_t i = 0; i < values.size(); ++i) values[i] = (factor * values[i]) + noise[i];
  return values;
}

// The measures that are past their limits in 8 bits.
std::vector<v1::Measure> FaultsOf(const Purpose& purpose, const Tensor& expected,
                                  const Tensor& actual, std::span<const Tensor> scores = {},
                                  const v1::Tolerance& given = {}) {
  OutputTally tally(purpose.role == v1::ROLE_LOGITS ? ScoreKind::kLogits : ScoreKind::kNone,
                    purpose);
  ListPair list = {expected, actual, false};
  if (tally.Has(v1::ROLE_LIST)) Must(MatchLists({&list, 1}));
  Must(list.rows ? tally.Add(0, list) : tally.Add(0, {&expected, 1}, {&actual, 1}, scores));
  const v1::OutputComparison found = HoldToLimits(tally, {given, Rounding::kInt8});
  std::vector<v1::Measure> faults;
  for (const v1::TaskFigure& it : found.task_figures()) {
    if (it.has_limit() && it.value() > it.limit()) faults.push_back(it.measure());
  }
  EXPECT_EQ(found.verdict(), faults.empty() ? v1::VERDICT_PASSED : v1::VERDICT_DIFFERS)
      << found.reason();
  return faults;
}

TEST(TaskLimits, ScaleAndBiasAreToldFromNoise) {
  const Ints dims = {64, 16};
  for (unsigned seed = 0; seed < 20; ++seed) {
    const Floats values = Gaussian(1024, seed);
    const auto faults = [&](const Floats& other, const v1::Tolerance& given = {}) {
      return FaultsOf({}, Tensor::OfFloats(values, dims), Tensor::OfFloats(other, dims), {}, given);
    };
    EXPECT_THAT(faults(WithNoise(values, 0.15F)), IsEmpty());
    EXPECT_THAT(faults(WithNoise(values, 0.05F, 1.1F)), ElementsAre(v1::MEASURE_SCALE));
    Floats shifted = values;
    for (size_t i = 0; i < shifted.size(); ++i) shifted[i] += i % 2 == 0 ? 0.15F : -0.15F;
    EXPECT_THAT(faults(shifted), ElementsAre(v1::MEASURE_BIAS));
    v1::Tolerance own;
    own.set_max_rms_error(0.2);
    EXPECT_THAT(faults(shifted, own), IsEmpty());
  }
}

TEST(TaskLimits, ScoresAreNotLostBesideBoxes) {
  const Ints dims = {1, 6, 200};
  Floats values = Gaussian(1200, 1, 300, 80);
  // The first class has 20 detections, and the second none.
  for (size_t i = 800; i < 1200; ++i) values[i] = i < 820 ? 0.9F : 1e-3F;
  const auto faults = [&](size_t first, size_t end, float factor) {
    Floats other = values;
    for (size_t i = first; i < end; ++i) other[i] *= factor;
    return FaultsOf({.holds_confidences = true}, Tensor::OfFloats(values, dims),
                    Tensor::OfFloats(other, dims));
  };
  EXPECT_THAT(faults(800, 1200, 0), ElementsAre(v1::MEASURE_CHANNEL_ERROR));
  EXPECT_THAT(faults(820, 1200, 3), IsEmpty());
}

TEST(TaskLimits, TheBackgroundDoesNotHideTheOtherLabels) {
  Ints labels(2000, 0);
  std::fill_n(labels.begin(), 80, 1);
  const Tensor expected = Tensor::IntList(labels);
  std::fill_n(labels.begin(), 4, 0);
  EXPECT_THAT(FaultsOf({}, expected, Tensor::IntList(labels)), IsEmpty());
  EXPECT_THAT(FaultsOf({}, expected, Tensor::IntList(Ints(2000, 0))),
              ElementsAre(v1::MEASURE_LOST_FOREGROUND, v1::MEASURE_LOST_LABEL));
}

TEST(TaskLimits, ACloseCallCostsLittleOfAScore) {
  const auto faults = [](float lead, size_t flipped) {
    Floats logits(size_t{100} * 10, 0);
    for (size_t row = 0; row < 100; ++row) {
      logits[(10 * row) + (row % 10)] = 4 + lead;
      logits[(10 * row) + ((row + 1) % 10)] = 4;
    }
    Floats other = logits;
    for (size_t row = 0; row < flipped; ++row) {
      std::swap(other[(10 * row) + (row % 10)], other[(10 * row) + ((row + 1) % 10)]);
    }
    return FaultsOf({v1::ROLE_LOGITS}, Tensor::OfFloats(logits, Ints{100, 10}),
                    Tensor::OfFloats(other, Ints{100, 10}));
  };
  EXPECT_THAT(faults(0.1F, 20), IsEmpty());
  EXPECT_THAT(faults(2, 2), IsEmpty());
  EXPECT_THAT(faults(2, 6), ElementsAre(v1::MEASURE_LOST_SCORE));
}

TEST(TaskLimits, BoxesCountWhereThereIsADetection) {
  Floats logits;
  Floats boxes;
  for (int row = 0; row < 100; ++row) {
    logits.insert(logits.end(), {row < 25 ? 9.0F : 0, 0, 5});
    boxes.insert(boxes.end(), {0.5F, 0.5F, 0.1F, 0.1F});
  }
  const std::vector scores = {Tensor::OfFloats(logits, Ints{1, 100, 3})};
  const auto faults = [&](size_t first, size_t end, float shift) {
    Floats other = boxes;
    for (size_t row = first; row < end; ++row) other[4 * row] += shift;
    return FaultsOf({v1::ROLE_BOXES}, Tensor::OfFloats(boxes, Ints{1, 100, 4}),
                    Tensor::OfFloats(other, Ints{1, 100, 4}), scores);
  };
  EXPECT_THAT(faults(25, 100, 0.4F), IsEmpty());
  EXPECT_THAT(faults(0, 5, 0.03F), ElementsAre(v1::MEASURE_LOST_BOXES));
}

TEST(TaskLimits, TheRowsOfAListAreMatchedInAnyOrder) {
  for (unsigned seed = 0; seed < 10; ++seed) {
    Floats rows = Gaussian(size_t{60} * 5, seed, 300, 150);
    for (size_t row = 0; row < 60; ++row) {
      rows[(5 * row) + 4] = 0.95F - (0.005F * static_cast<float>(row));
    }
    const auto faults = [&](int64_t count) {
      Ints order(count);
      std::iota(order.begin(), order.end(), 0);
      std::ranges::shuffle(order, std::mt19937(seed));
      Floats other;
      for (const int64_t row : order) {
        other.insert(other.end(), rows.begin() + (5 * row), rows.begin() + (5 * row) + 5);
      }
      return FaultsOf({v1::ROLE_LIST}, Tensor::OfFloats(rows, Ints{1, 60, 5}),
                      Tensor::OfFloats(WithNoise(other, 0.01F), Ints{1, count, 5}));
    };
    EXPECT_THAT(faults(60), IsEmpty());
    EXPECT_THAT(faults(59), IsEmpty());
    EXPECT_THAT(faults(30), ElementsAre(v1::MEASURE_LOST_ROWS));
    EXPECT_THAT(faults(0), ElementsAre(v1::MEASURE_LOST_ROWS));
  }
}

TEST(TaskLimits, TheListsOfOneDetectorAreMatchedTogether) {
  const Tensor boxes = Tensor::OfFloats(Gaussian(size_t{40} * 4, 1, 300, 150), Ints{40, 4});
  Ints labels(40);
  std::iota(labels.begin(), labels.end(), 0);
  const Tensor expected = Tensor::IntList(labels);
  std::ranges::reverse(labels);
  std::vector<ListPair> lists = {{boxes, boxes, false}, {expected, Tensor::IntList(labels), false}};
  Must(MatchLists(lists));
  EXPECT_EQ(lists[1].rows->lost, lists[1].rows->whole);
}

TEST(TaskLimits, EachRowOfABatchHasARankingOfItsOwn) {
  const auto lost = [](const Ints& other) {
    ListPair list = {Tensor::OfInts(Ints{1, 2, 3, 4, 5, 6}, Ints{2, 3}),
                     Tensor::OfInts(other, Ints{2, 3}), true};
    Must(MatchLists({&list, 1}));
    return list.rows->lost / list.rows->whole;
  };
  EXPECT_EQ(lost({2, 1, 3, 6, 5, 4}), 0);
  EXPECT_EQ(lost({4, 5, 6, 1, 2, 3}), 1);
}

}  // namespace
}  // namespace onnxmill
