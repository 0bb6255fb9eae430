#include "engine/tensor/float_cast.h"

#include <bit>
#include <cmath>
#include <random>

#include "engine/tensor/loss.h"
#include "tests/support/protos.h"
#include "tests/support/status.h"

namespace onnxmill {
namespace {

std::string Cast(const std::string& bytes, DataType from, DataType to) {
  return Must(FloatCastPayload(MemoryPayload(bytes), from, to)->ReadAll());
}

TEST(FloatCast, Bfloat16RoundsToNearestEvenAndStaysFinite) {
  const std::vector<uint32_t> in = {0x3F80'8000, 0x3F81'8000, 0x3F80'8001, 0x7F7F'FFFF,
                                    0xFF80'0000, 0xFF80'0001, 0x8000'0001};
  const std::vector<uint16_t> out = {0x3F80, 0x3F82, 0x3F81, 0x7F7F, 0xFF80, 0xFFC0, 0x8000};
  std::string floats;
  std::string halves;
  for (int i = 0; i < 9; ++i) {  // Through whole vectors, and through the lanes after them.
    floats += BytesOf(in);
    halves += BytesOf(out);
  }
  EXPECT_EQ(Cast(floats, DataType::kFloat, DataType::kBfloat16), halves);
}

TEST(FloatCast, EveryFiniteHalfSurvivesARoundTrip) {
  for (const auto& [type, infinity] :
       {std::pair(DataType::kFloat16, 0x7C00), {DataType::kBfloat16, 0x7F80}}) {
    std::vector<uint16_t> halves;
    for (int bits = 0; bits <= infinity; ++bits) {
      halves.insert(halves.end(),
                    {static_cast<uint16_t>(bits), static_cast<uint16_t>(bits | 0x8000)});
    }
    EXPECT_TRUE(Cast(Cast(BytesOf(halves), type, DataType::kFloat), DataType::kFloat, type) ==
                BytesOf(halves));
  }
}

TEST(FloatCast, MeasuresEachValueOnceHoweverItIsRead) {
  std::vector<float> values = Noise(150'001);
  values[5] = -3e38F;
  values[70'000] = 1e-10F;
  values[150'000] = NAN;
  const std::string whole = Cast(BytesOf(values), DataType::kFloat, DataType::kFloat16);
  std::vector<float> restored(values.size());
  FloatFormat::Of(DataType::kFloat16)->load(whole.data(), restored);
  double noise = 0;
  for (size_t i = 0; i < values.size(); ++i) {
    if (std::abs(values[i]) <= 1) noise += std::pow(values[i] - restored[i], 2);
  }

  const auto meter = std::make_shared<LossMeter>("w", values.size());
  const PayloadPtr payload =
      FloatCastPayload(MemoryPayload(BytesOf(values)), DataType::kFloat, DataType::kFloat16, meter);
  std::mt19937 random(1);
  for (int i = 0; i < 50; ++i) {
    const size_t offset = random() % whole.size();
    std::string part(random() % std::min<size_t>(5000, whole.size() - offset), '\0');
    Must(payload->Read(offset, part));
    ASSERT_EQ(part, whole.substr(offset, part.size()));
  }
  EXPECT_FALSE(meter->total().has_value());
  EXPECT_TRUE(Must(payload->ReadAll()) == whole);
  const Loss loss = meter->total().value();
  EXPECT_NEAR(loss.noise, noise, 1e-5 * noise);
  EXPECT_LE(loss.max_error, 0x1p-12);
  EXPECT_EQ(loss.clamped, 1);
  EXPECT_EQ(loss.flushed, 1);
}

}  // namespace
}  // namespace onnxmill
