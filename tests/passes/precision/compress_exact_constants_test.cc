#include <limits>

#include "tests/support/pass_harness.h"

namespace onnxmill {
namespace {

using ::testing::ElementsAre;

// A Constant of `count` ones, the last of them replaced by `last`.
PassRun CompressOnes(size_t count, float last) {
  std::vector<float> values(count, 1);
  values.back() = last;
  onnx::ModelProto model = ParseModel(
      "g (float[1] x) => (float[n] y) { c = Constant <value = float {0}> ()  y = Mul(x, c) }");
  *model.mutable_graph()->mutable_node(0)->mutable_attribute(0)->mutable_t() =
      FloatTensor("", values);
  return RunPass("compress_exact_constants", model);
}

TEST(CompressExactConstants, PutsACastRightAfterTheConstant) {
  EXPECT_THAT(RunPass("compress_exact_constants", R"(
    g (float[16] x) => (float[16] y) {
      n = Neg(x)
      [mask] c = Constant <value = float[16] {1, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, -2}> ()
      y = Mul(n, c)
    })"),
              Gives(R"(
    g (float[16] x) => (float[16] y) {
      n = Neg(x)
      [mask] c__fp16_constant = Constant <value = float16[16] {15360, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 49152}> ()
      c = Cast <to = 1> (c__fp16_constant)
      y = Mul(n, c)
    })"));
}

TEST(CompressExactConstants, LeavesWhatIsSmallInexactOrNotFinite) {
  EXPECT_THAT(CompressOnes(15, 1), IsUnchanged());
  EXPECT_THAT(CompressOnes(100'000, 0.1F), AllOf(IsUnchanged(), Counts("skipped_inexact", 1)));
  EXPECT_THAT(CompressOnes(16, 65536), IsUnchanged());
  EXPECT_THAT(CompressOnes(16, std::numeric_limits<float>::infinity()), IsUnchanged());
  EXPECT_THAT(CompressOnes(16, 0x1p-24F), Counts("compressed", 1));
}

TEST(CompressExactConstants, ReachesIntoFunctionsButNotTheirAttributes) {
  const PassRun run = RunPass("compress_exact_constants", R"(
    <ir_version: 8, opset_import: ["" : 17, "local" : 1]>
    g (float[16] x) => (float[16] y) {
      y = local.F <k = float[16] {1, 2, 3, 4, 5, 6, 7, 8, 1, 2, 3, 4, 5, 6, 7, 8}> (x)
    }
    <domain: "local", opset_import: ["" : 17]>
    F <k> (v) => (r) {
      given = Constant <value: tensor = @k> ()
      own = Constant <value = float[16] {1, 2, 3, 4, 5, 6, 7, 8, 1, 2, 3, 4, 5, 6, 7, 8}> ()
      r = Sum(v, given, own)
    })");
  EXPECT_THAT(run, Counts("compressed", 1));
  EXPECT_THAT(run.model.functions(0).node(2).input(), ElementsAre("own__fp16_constant"));
}

}  // namespace
}  // namespace onnxmill
