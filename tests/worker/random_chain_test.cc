#include <array>
#include <random>

#include "absl/strings/match.h"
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
    "compress_weights(constants)",
    "convert_opset(version=11)",
    "convert_opset(version=13)",
    "convert_opset(version=21)",
    "eliminate_dead_nodes",
    "eliminate_unused_initializer",
    "eliminate_unused_input",
    "eliminate_unused_protos",
    "eliminate_unused_value_info",
    "extract(input=x)",
    "fix_batch_size_as_one",
    "fix_shapes(input=x:1x16)",
    "include_initializer_to_graph_input",
    "inline_functions",
    "lower_operators(op=Gemm Softmax Clip Relu)",
    "name_nodes",
    "name_nodes(only_missing)",
    "rebuild_model",
    "remove_initializer_from_input",
    "rename(from=x, to=w_1), rename(from=w_1, to=x)",
    "simplify",
    "simplify(skip=lift_constants)",
    "strip_doc_strings",
    "to_float16",
    "to_float16, to_float32",
    "to_int32",
    "convert_opset(version=21), quantize_weights",
    "quantize_weights(format=matmul_nbits)",
};

class RandomChainTest : public ::testing::TestWithParam<unsigned> {};
INSTANTIATE_TEST_SUITE_P(Seeds, RandomChainTest, ::testing::Values(0, 100, 200, 300));

TEST_P(RandomChainTest, GivesAValidModelThatComputesTheSame) {
  std::map<std::string, int64_t> counters;
  for (unsigned seed = GetParam(); seed < GetParam() + 40; ++seed) {
    std::mt19937 random(seed);
    std::string chain;
    for (size_t i = 1 + (random() % 5); i > 0; --i) {
      const std::string_view step = kSteps[random() % kSteps.size()];
      // Opset 11 has no scale for each channel.
      if (step.ends_with("=11)") && absl::StrContains(chain, "quantize_weights")) continue;
      absl::StrAppend(&chain, step, ",");
    }
    SCOPED_TRACE(absl::StrCat("seed ", seed, ": ", chain));
    const bool is_lossy =
        absl::StrContains(chain, "_weights") || absl::StrContains(chain, "to_float16");
    const PassRun run =
        RunPass(chain, RandomGraph(seed),
                {.tolerance = is_lossy ? 2e-2 : 1e-6, .dynamic_size = 1, .idempotent = false});
    ASSERT_EQ(run.status, absl::OkStatus());
    counters.insert(run.counters.begin(), run.counters.end());
  }
  EXPECT_TRUE(counters.contains("quantized") && counters.contains("casts_added"));
}

}  // namespace
}  // namespace onnxmill
