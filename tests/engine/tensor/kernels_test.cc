#include "engine/tensor/kernels.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <random>
#include <vector>

#include "gtest/gtest.h"
#include "hwy/targets.h"

namespace onnxmill {
namespace {

constexpr float kInfinity = std::numeric_limits<float>::infinity();

// The reference works from the definition of the format, in doubles.
double HalfValue(int bits) {
  const int exponent = bits >> 10;
  const int fraction = bits & 1023;
  return exponent == 0 ? std::ldexp(fraction, -24) : std::ldexp(1024 + fraction, exponent - 25);
}

uint16_t ReferenceHalf(float value) {
  const int sign = std::signbit(value) ? 0x8000 : 0;
  if (std::isnan(value)) return sign | 0x7E00;
  if (std::isinf(value)) return sign | 0x7C00;
  const double magnitude = std::min(std::abs(double{value}), 65504.0);
  const int exponent = magnitude == 0 ? -14 : std::max(std::ilogb(magnitude), -14);
  const auto steps = static_cast<int>(std::nearbyint(std::ldexp(magnitude, 10 - exponent)));
  return sign | (((exponent + 14) << 10) + steps);
}

// Every float16, every midpoint between two of them, the floats next to those, and random bits.
std::vector<float> Probes() {
  std::vector<float> values = {kInfinity, std::numeric_limits<float>::max(),
                               std::numeric_limits<float>::denorm_min(),
                               std::bit_cast<float>(0x7F80'0001)};
  for (int bits = 0; bits < 0x7C00; ++bits) {
    for (const double exact : {HalfValue(bits), (HalfValue(bits) + HalfValue(bits + 1)) / 2}) {
      const auto value = static_cast<float>(exact);
      values.insert(values.end(),
                    {value, std::nextafter(value, 0.0F), std::nextafter(value, kInfinity)});
    }
  }
  std::mt19937 random(1);
  for (int i = 0; i < 50'000; ++i) {
    values.push_back(std::bit_cast<float>(static_cast<uint32_t>(random())));
  }
  for (size_t i = values.size(); i > 0; --i) values.push_back(-values[i - 1]);
  return values;
}

class KernelsTest : public ::testing::TestWithParam<int64_t> {
 protected:
  void SetUp() override { hwy::SetSupportedTargetsForTest(GetParam()); }
  void TearDown() override { hwy::SetSupportedTargetsForTest(0); }
};

INSTANTIATE_TEST_SUITE_P(EveryTarget, KernelsTest,
                         ::testing::ValuesIn(hwy::SupportedAndGeneratedTargets()),
                         [](const auto& target) { return hwy::TargetName(target.param); });

TEST(ReferenceHalf, MatchesKnownValues) {
  EXPECT_EQ(ReferenceHalf(1), 0x3C00);
  EXPECT_EQ(ReferenceHalf(0.1F), 0x2E66);
  EXPECT_EQ(ReferenceHalf(2049), 0x6800);
  EXPECT_EQ(ReferenceHalf(2051), 0x6802);
  EXPECT_EQ(ReferenceHalf(-0x1p-24F), 0x8001);
  EXPECT_EQ(ReferenceHalf(1e9F), 0x7BFF);
}

TEST_P(KernelsTest, ConvertsAsTheReferenceDoes) {
  const std::vector<float> values = Probes();
  std::vector<uint16_t> halves(values.size());
  ConvertToFloat16(values, reinterpret_cast<char*>(halves.data()));
  for (size_t i = 0; i < values.size(); ++i) {
    ASSERT_EQ(halves[i], ReferenceHalf(values[i])) << std::hexfloat << values[i];
  }
}

TEST_P(KernelsTest, JudgesExactnessAsTheReferenceDoes) {
  for (const float value : Probes()) {
    const bool exact =
        std::isfinite(value) && HalfValue(ReferenceHalf(value) & 0x7FFF) == std::abs(value);
    ASSERT_EQ(IsExactInFloat16({&value, 1}), exact) << std::hexfloat << value;
  }
}

TEST_P(KernelsTest, SeesEveryPositionAtEveryLength) {
  for (size_t count = 0; count < 150; ++count) {
    // The values just outside the range would spoil any result.
    std::vector<float> padded(count + 2, std::numeric_limits<float>::quiet_NaN());
    const std::span<float> values = std::span(padded).subspan(1, count);
    std::ranges::fill(values, 0.5F);
    ASSERT_TRUE(IsExactInFloat16(values));
    ASSERT_EQ(std::bit_cast<float>(MaxMagnitudeBits(values)), count == 0 ? 0 : 0.5F);

    std::string out((2 * count) + 2, '!');
    ConvertToFloat16(values, out.data() + 1);
    std::string expected = "!";
    for (size_t i = 0; i < count; ++i) expected += {'\0', '\x38'};
    ASSERT_EQ(out, expected + "!");

    for (float& value : values) {
      value = -3.3F;
      ASSERT_EQ(std::bit_cast<float>(MaxMagnitudeBits(values)), 3.3F);
      ASSERT_FALSE(IsExactInFloat16(values));
      value = 0.5F;
    }
  }
}

TEST_P(KernelsTest, RanksNanAboveInfinity) {
  std::vector<float> values(40, std::numeric_limits<float>::max());
  values[3] = -kInfinity;
  EXPECT_EQ(std::bit_cast<float>(MaxMagnitudeBits(values)), kInfinity);
  values[20] = -std::numeric_limits<float>::quiet_NaN();
  EXPECT_TRUE(std::isnan(std::bit_cast<float>(MaxMagnitudeBits(values))));
}

}  // namespace
}  // namespace onnxmill
