#include <algorithm>
#include <cmath>
#include <numeric>
#include <random>

#include "base/parallel.h"
#include "engine/tensor/mapped_payload.h"
#include "engine/tensor/permuted_payload.h"
#include "gtest/gtest.h"
#include "tests/support/protos.h"
#include "tests/support/sandbox.h"
#include "tests/support/status.h"

namespace onnxmill {
namespace {

// Reads it from several threads, in pieces that cut through elements.
std::string ReadInPieces(const Payload& payload, size_t piece) {
  std::string bytes(payload.size(), '\0');
  EXPECT_EQ(ParallelFor(3, (bytes.size() + piece - 1) / piece,
                        [&](size_t i) {
                          const size_t size = std::min(piece, bytes.size() - (i * piece));
                          return payload.Read(i * piece, std::span(bytes).subspan(i * piece, size));
                        }),
            absl::OkStatus());
  return bytes;
}

TEST(PermutedPayload, IsTheTransposeAtAnyBandSize) {
  const Sandbox sandbox;
  Spill spill(sandbox / "spill");
  for (unsigned seed = 0; seed < 200; ++seed) {
    std::mt19937 random(seed);
    std::vector<int64_t> dims(1 + (random() % 4));
    size_t count = 1;
    for (int64_t& dim : dims) count *= dim = static_cast<int64_t>(random() % 12) + 1;
    std::vector<int64_t> order(dims.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::shuffle(order, random);
    const size_t width = size_t{1} << (random() % 4);
    std::string source(count * width, '\0');
    std::ranges::generate(source, [&] { return static_cast<char>(random()); });

    std::string expected;
    for (size_t i = 0; i < count; ++i) {
      std::vector<size_t> index(dims.size());
      for (size_t axis = dims.size(), rest = i; axis-- > 0; rest /= dims[order[axis]]) {
        index[order[axis]] = rest % dims[order[axis]];
      }
      size_t from = 0;
      for (size_t axis = 0; axis < dims.size(); ++axis) from = (from * dims[axis]) + index[axis];
      expected += source.substr(from * width, width);
    }
    const Permuter permuter(uint64_t{4} << (random() % 14));
    const PayloadPtr payload =
        Must(permuter.Permute(MemoryPayload(source), width, dims, order, spill));
    ASSERT_TRUE(ReadInPieces(*payload, seed % 2 == 0 ? 37 : 5001) == expected) << seed;
  }
}

TEST(ScaledPayload, FailsWhereAFiniteValueOverflows) {
  const auto scaled = [](float value) {
    return ScaledPayload(MemoryPayload(BytesOf(std::vector{1.0F, value})), {2, 1, 2}, {100})
        ->ReadAll();
  };
  EXPECT_THAT(scaled(1e37F), Fails(Reason::kCannotConvert, "overflows"));
  EXPECT_EQ(scaled(INFINITY).status(), absl::OkStatus());
}

TEST(ScaledPayload, MultipliesEachElementByTheFactorOfItsChannel) {
  const std::vector<float> values = Noise(120'000);
  for (const ChannelLayout layout :
       {ChannelLayout{20'000, 6, 120'000}, {1, 6, 120'000}, {5, 3, 60'000}, {1, 3, 60'000}}) {
    const std::vector<double> factors = {1, 2, 3, 4, 5, 6};
    std::vector<float> expected = values;
    for (size_t i = 0; i < values.size(); ++i) {
      const double factor =
          factors[(i / layout.group * layout.period) + (i / layout.run % layout.period)];
      expected[i] = static_cast<float>(values[i] * factor * factor);
    }
    const PayloadPtr once = ScaledPayload(MemoryPayload(BytesOf(values)), layout, factors);
    const PayloadPtr twice = ScaledPayload(once, layout, factors);
    EXPECT_TRUE(Must(twice->ReadAll()) == BytesOf(expected));
    EXPECT_TRUE(ReadInPieces(*twice, 1001) == BytesOf(expected));
  }
}

}  // namespace
}  // namespace onnxmill
