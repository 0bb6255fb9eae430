#include "tests/support/pass_harness.h"

namespace onnxmill {
namespace {

using ::testing::AllOf;

TEST(MakeConvBiasNameUnique, CopiesForEachLaterConvUnderAFreeName) {
  EXPECT_THAT(RunPass("make_conv_bias_name_unique", R"(
    g (float[1, 1, 2] x) => (float[1, 1, 2] b_z) <float[1, 1, 1] w = {2}, float[1] b = {3}> {
      y = Conv(x, w, b)
      z = Conv(y, w, b)
      b_z = Conv(z, w, b)
    })"),
              Gives(R"(
    g (float[1, 1, 2] x) => (float[1, 1, 2] b_z)
    <float[1, 1, 1] w = {2}, float[1] b = {3}, float[1] b_z_1 = {3}, float[1] b_b_z = {3}> {
      y = Conv(x, w, b)
      z = Conv(y, w, b_z_1)
      b_z = Conv(z, w, b_b_z)
    })"));
}

TEST(MakeConvBiasNameUnique, CopiesIntoBranchesAndFunctions) {
  EXPECT_THAT(RunPass("make_conv_bias_name_unique", R"(
    <ir_version: 8, opset_import: ["" : 17, "local" : 1]>
    g (bool c, float[1, 1, 2] x) => (float[1, 1, 2] y) <float[1, 1, 1] w = {2}, float[1] b = {3}> {
      y = If(c) <then_branch = p () => (t) { t = Conv(x, w, b) },
                 else_branch = q () => (e) { d = Conv(x, w, b)  e = local.Twice(d, w) }>
    }
    <domain: "local", opset_import: ["" : 17]>
    Twice (v, w) => (r) { k = Constant <value = float[1] {1}> ()  u = Conv(v, w, k)  r = Conv(u, w, k) })"),
              Counts("biases_copied", 2));
}

TEST(MakeConvBiasNameUnique, LeavesABiasThatACallerMayOverride) {
  EXPECT_THAT(RunPass("make_conv_bias_name_unique", R"(
    g (float[1, 1, 2] x, float[1] b = {3}) => (float[1, 1, 2] z) <float[1, 1, 1] w = {2}> {
      y = Conv(x, w, b)
      z = Conv(y, w, b)
    })"),
              AllOf(IsUnchanged(), Warns("remove_initializer_from_input")));
}

}  // namespace
}  // namespace onnxmill
