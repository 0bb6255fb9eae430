#include "engine/tensor/payload.h"

#include <random>

#include "engine/tensor/data_type.h"
#include "engine/tensor/float_cast.h"
#include "engine/tensor/float_scan.h"
#include "engine/tensor/kernels.h"
#include "tests/support/protos.h"
#include "tests/support/status.h"

namespace onnxmill {
namespace {

using ::testing::ElementsAre;

TEST(FloatCastPayload, ReadsTheSameThroughAnyRange) {
  const std::vector<float> values = Noise(200'000);
  std::string expected(2 * values.size(), '\0');
  ConvertToFloat16(values, expected.data());
  const PayloadPtr halves =
      FloatCastPayload(MemoryPayload(BytesOf(values)), DataType::kFloat, DataType::kFloat16);
  std::mt19937 random(1);
  for (int round = 0; round < 200; ++round) {
    const size_t offset = random() % expected.size();
    std::string part(std::min(expected.size() - offset, random() % (round % 2 == 0 ? 4 : 400'000)),
                     '\0');
    Must(halves->Read(offset, part));
    ASSERT_TRUE(part == expected.substr(offset, part.size())) << offset << " " << part.size();
  }
}

TEST(FloatScan, FindsOneValueInTheLastBlockOfALargeTensor) {
  std::vector<float> values(3'000'001, 0.25F);
  const PayloadPtr plain = MemoryPayload(BytesOf(values));
  values.back() = -7.1F;
  const std::vector payloads = {plain, MemoryPayload(""), MemoryPayload(BytesOf(values))};
  EXPECT_THAT(Must(MaxMagnitudes(payloads, {.threads = 3})), ElementsAre(0.25F, 0, 7.1F));
  EXPECT_THAT(Must(AreExactInFloat16(payloads, {.threads = 3})), ElementsAre(true, true, false));
}

TEST(DataType, CoversEveryTypeThatOnnxHas) {
  EXPECT_EQ(AllDataTypes().size(), onnx::TensorProto::DataType_MAX);
  for (int number = 1; const DataTypeInfo& info : AllDataTypes()) {
    EXPECT_EQ(info.type, ToDataType(number++));
  }
  EXPECT_EQ(RawSize(DataType::kInt4, 5), 3);
  EXPECT_EQ(RawSize(DataType::kUint2, 5), 2);
  EXPECT_EQ(RawSize(DataType::kComplex128, 5), 80);
}

TEST(ElementCount, RefusesNegativeAndOverflowingDims) {
  using Dims = std::vector<int64_t>;
  EXPECT_EQ(ElementCount(Dims{}), 1);
  EXPECT_EQ(ElementCount(Dims{1L << 62, 1L << 62, 0}), 0);
  EXPECT_EQ(ElementCount(Dims{1L << 32, 1L << 32}), std::nullopt);
  EXPECT_EQ(ElementCount(Dims{-1, -1}), std::nullopt);
}

}  // namespace
}  // namespace onnxmill
