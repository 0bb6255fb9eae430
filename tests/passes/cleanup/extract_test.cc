#include "tests/support/pass_harness.h"

namespace onnxmill {
namespace {

using ::testing::ElementsAre;

constexpr Checks kOtherPorts = {.same_outputs = false};

constexpr std::string_view kModel = R"(
  g (bool c, float[n, 2] x) => (float[n, 2] y) <float[2] v = {1, 2}, float[2] w = {3, 4}> {
    a = Mul(x, v)
    b = Add(a, w)
    y = If(c) <then_branch = p () => (t) { t = Neg(b) }, else_branch = q () => (e) { e = Abs(a) }>
  })";

TEST(Extract, KeepsOnlyWhatLiesBetween) {
  EXPECT_THAT(
      RunPass("extract(input=a, output=b)", kModel, kOtherPorts),
      Gives("g (float[n, 2] a) => (float[n, 2] b) <float[2] w = {3, 4}> { b = Add(a, w) }"));
}

TEST(Extract, KeepsAnInputThatIsStillNeededAndSaysSo) {
  const PassRun run = RunPass("extract(input=b)", kModel, kOtherPorts);
  EXPECT_THAT(Names(run.model.graph().input()), ElementsAre("b", "c", "x"));
  EXPECT_THAT(OpTypes(run.model.graph()), ElementsAre("Mul", "If"));
  EXPECT_THAT(run, Warns(R"("c", "x")"));
}

TEST(Extract, TurnsAWeightIntoAnInput) {
  EXPECT_THAT(RunPass("extract(input=x, input=v, output=a)", kModel, kOtherPorts),
              Gives("g (float[n, 2] x, float[2] v) => (float[n, 2] a) { a = Mul(x, v) }"));
}

TEST(Extract, CutsOneOutputOfANodeThatStays) {
  EXPECT_THAT(
      RunPass("extract(input=b)",
              "g (float[2] x) => (float[1] y) { a, b = Split(x)  y = Add(a, b) }", kOtherPorts),
      Gives("g (float[1] b, float[2] x) => (float[1] y) { a, b_1 = Split(x)  y = Add(a, b) }"));
}

TEST(Extract, CutsAtANameThatAnEarlierBranchUsesToo) {
  EXPECT_THAT(RunPass("extract(input=m)", R"(
    g (float[2] x, bool c) => (float[2] y) {
      a = If(c) <then_branch = p () => (m) { m = Sin(x) }, else_branch = q () => (k) { k = Cos(x) }>
      m = Neg(x)
      y = Add(a, m)
    })",
                      kOtherPorts),
              Counts("inner_values_renamed", 1));
}

TEST(Extract, EndsAfterAnOperatorOfTheRuntime) {
  EXPECT_THAT(
      RunPass("extract(output=u)", R"(<ir_version: 8, opset_import: ["" : 17, "com.microsoft" : 1]>
      g (float[2] x) => (float[2] y) { u = com.microsoft.Gelu(x)  y = Neg(u) })",
              kOtherPorts),
      Gives("g (float[2] x) => (float[2] u) { u = com.microsoft.Gelu(x) }"));
}

TEST(Extract, SaysWhatIsWrong) {
  EXPECT_THAT(RunPass("extract(output=t)", kModel),
              Fails(Reason::kCannotConvert, "no value of the main graph named \"t\""));
  EXPECT_THAT(RunPass("extract", kModel), Fails(Reason::kBadOption, "name an input"));
  EXPECT_THAT(
      RunPass("extract(output=u)", "g (float[1] x) => (float[1] y) { u = Unheard(x)  y = Neg(u) }"),
      Fails(Reason::kCannotConvert, "cannot be inferred"));
}

TEST(Extract, CutsAfterTheIntegerOperatorsOfOnnxRuntime) {
  const PassRun run = RunPass("extract(output=real)",
                              R"(<ir_version: 8, opset_import: ["" : 17, "com.microsoft" : 1]>
    g (uint8[2,3] x, uint8[3] b) => (float[2,3] y) <float s = {0.1}, uint8 z = {0}> {
      sum = com.microsoft.QLinearAdd(b, s, z, x, s, z, s, z)  gate = com.microsoft.QLinearSigmoid(sum, s, z, s, z)
      real = DequantizeLinear(gate, s, z)  y = Neg(real) })",
                              kOtherPorts);
  ASSERT_EQ(run.status, absl::OkStatus());
  EXPECT_EQ(run.model.graph().output(0).type().tensor_type().shape().dim_size(), 2);
}

}  // namespace
}  // namespace onnxmill
