#include <array>
#include <random>

#include "tests/support/pass_harness.h"
#include "tests/support/random_graph.h"

namespace onnxmill {
namespace {

constexpr std::array kSteps = {
    "check",
    "infer_shapes",
    "infer_shapes(strict, propagate_data)",
    "compress_weights",
    "compress_exact_constants",
};

class RandomChainTest : public ::testing::TestWithParam<unsigned> {};
INSTANTIATE_TEST_SUITE_P(Seeds, RandomChainTest, ::testing::Values(0, 100, 200, 300));

TEST_P(RandomChainTest, GivesAValidModelThatComputesTheSame) {
  for (unsigned seed = GetParam(); seed < GetParam() + 40; ++seed) {
    std::mt19937 random(seed);
    std::string chain;
    for (size_t i = 1 + (random() % 5); i > 0; --i)
      absl::StrAppend(&chain, kSteps[random() % kSteps.size()], ",");
    SCOPED_TRACE(absl::StrCat("seed ", seed, ": ", chain));
    const bool is_lossy = chain.find("compress_weights") != std::string::npos;
    const PassRun run =
        RunPass(chain, RandomGraph(seed),
                {.tolerance = is_lossy ? 1e-2 : 1e-6, .dynamic_size = 1, .idempotent = false});
    ASSERT_EQ(run.status, absl::OkStatus());
  }
}

}  // namespace
}  // namespace onnxmill
