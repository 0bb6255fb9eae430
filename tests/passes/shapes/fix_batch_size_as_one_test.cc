#include "tests/support/pass_harness.h"

namespace onnxmill {
namespace {

using ::testing::AllOf;

constexpr Checks kAtOne = {.dynamic_size = 1};

TEST(FixBatchSizeAsOne, FixesTheSymbolEverywhereAndWarns) {
  EXPECT_THAT(RunPass("fix_batch_size_as_one", R"(
    g (float[n, len] x, float[2, n] state, float s) => (float[n, len] y, float[2, n] state) <float[n, len] t> {
      t = Mul(x, s)
      y = Neg(t)
    })",
                      kAtOne),
              AllOf(Warns("\"x\" had a dynamic batch size"), Gives(R"(
    g (float[1, len] x, float[2, 1] state, float s) => (float[1, len] y, float[2, 1] state) <float[1, len] t> {
      t = Mul(x, s)
      y = Neg(t)
    })")));
}

TEST(FixBatchSizeAsOne, TakesMinusOneAndUnnamedForDynamic) {
  EXPECT_THAT(
      RunPass("fix_batch_size_as_one",
              "g (float[-1, 3] a, float[?, 3] b) => (float[-1, 3] y) { y = Add(a, b) }", kAtOne),
      Gives("g (float[1, 3] a, float[1, 3] b) => (float[1, 3] y) { y = Add(a, b) }"));
}

TEST(FixBatchSizeAsOne, TakesNoPlaceholderForASymbol) {
  onnx::ModelProto model = ParseModel("g (float[a, b] x) => (float[?, ?] y) { y = Neg(x) }");
  auto& type = *model.mutable_graph()->mutable_input(0)->mutable_type()->mutable_tensor_type();
  for (auto& dim : *type.mutable_shape()->mutable_dim()) dim.set_dim_param("-1");
  EXPECT_THAT(RunPass("fix_batch_size_as_one", model, kAtOne), Counts("dimensions_fixed", 1));
}

TEST(FixBatchSizeAsOne, LeavesAFixedBatch) {
  EXPECT_THAT(
      RunPass("fix_batch_size_as_one", "g (float[4, n] x) => (float[4, n] y) { y = Neg(x) }"),
      IsUnchanged());
}

}  // namespace
}  // namespace onnxmill
