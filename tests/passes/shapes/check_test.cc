#include "tests/support/pass_harness.h"

namespace onnxmill {
namespace {

using ::testing::IsEmpty;

constexpr Checks kOnlyOurs = {.valid = false, .same_outputs = false};

TEST(Check, PassesAValidModel) {
  EXPECT_THAT(RunPass("check", "g (float[2] x) => (float[2] y) { y = Neg(x) }"), IsUnchanged());
}

TEST(Check, FindsFaultsOfStructureTypeAndShape) {
  EXPECT_THAT(RunPass("check", "g (float[2] x) => (float[2] y) { y = Neg <bogus = 1> (x) }"),
              Fails(Reason::kCheckFailed, "bogus"));
  EXPECT_THAT(RunPass("check", "g (float[2] x, int64[2] i) => (float[2] y) { y = Add(x, i) }"),
              Fails(Reason::kCheckFailed, "call for another type"));
  EXPECT_THAT(RunPass("check", "g (float[2] x) => (float[3] y) { y = Neg(x) }"),
              Fails(Reason::kCheckFailed, "has the size 2, and is declared with 3"));
  EXPECT_THAT(RunPass("check", "g (float[2] x) => (float[2] y) { y = Neg(nothing) }"),
              Fails(Reason::kCheckFailed, "nothing"));
}

TEST(Check, TakesOnnxRuntimesOwnOperatorsInAnyDomain) {
  const PassRun run = RunPass("check", R"(
    <ir_version: 8, opset_import: ["" : 17, "com.microsoft" : 1]>
    g (bool c, float[2, 4] x) => (float[2, 4] y) <float[4] scale = {1, 2, 3, 4}> {
      normal = SimplifiedLayerNormalization <epsilon = 0.001> (x, scale)
      active = com.microsoft.FastGelu(normal)
      flipped = Transpose(active)
      y = If(c) <then_branch = a () => (t) { t = Transpose(flipped) },
                 else_branch = b () => (e) { e = Neg(x) }>
    })",
                              {.valid = false});
  EXPECT_THAT(run, IsUnchanged());
  EXPECT_THAT(run.warnings, IsEmpty());
}

TEST(Check, StaysInForceAfterAnUnknownOperator) {
  EXPECT_THAT(RunPass("check", R"(
    <ir_version: 8, opset_import: ["" : 17, "custom" : 1]>
    g (float[2, 3] x) => (float[2, 3] y, float[2, 3] z) { y = custom.Op(x)  z = MatMul(x, x) })"),
              Fails(Reason::kCheckFailed, "MatMul"));
}

TEST(Check, FindsAFaultInABranchThatDeclaresNoTypes) {
  EXPECT_THAT(RunPass("check", R"(
    g (bool c, float[2, 3] x) => (float[2, 3] y) {
      u = Unheard(x)
      y = If(c) <then_branch = a () => (t) { t = MatMul(x, x) }, else_branch = b () => (e) { e = Neg(u) }>
    })"),
              Fails(Reason::kCheckFailed, "MatMul"));
}

TEST(Check, TakesTheLongNameOfTheDefaultDomain) {
  EXPECT_THAT(RunPass("check", R"(
    <ir_version: 8, opset_import: ["ai.onnx" : 17]>
    g (float[2] x) => (float[2] y) { y = Neg(x) })",
                      kOnlyOurs),
              IsUnchanged());
}

TEST(Check, SurvivesAFunctionThatReturnsAnOmittedInput) {
  EXPECT_TRUE(RunPass("infer_shapes", R"(
    <ir_version: 8, opset_import: ["" : 17, "local" : 1]>
    g (float[2] x) => (float[2] y) { y = local.Second(x) }
    <domain: "local", opset_import: ["" : 17]> Second (a, b) => (b) { unused = Neg(a) })",
                      kOnlyOurs)
                  .status.ok());
}

}  // namespace
}  // namespace onnxmill
