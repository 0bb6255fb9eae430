#include "tests/support/jobs.h"
#include "tests/support/pass_harness.h"

namespace onnxmill {
namespace {

TEST(ToFloat32, UndoesCompressWeightsNamesIncluded) {
  const std::string_view text = R"(
    g (float[2] x) => (float[2] y) <float[2] w = {0.5, 3}> {
      c = Constant <value = float[16] {1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1}> ()
      total = ReduceSum(c)  a = Mul(x, w)  y = Add(a, total)
    })";
  EXPECT_THAT(RunPass("compress_weights, compress_exact_constants, to_float32", text,
                      {.idempotent = false}),
              Gives(text));
}

TEST(ToFloat32, ConvertsInputsAndOutputsUnlessToldNotTo) {
  const std::string_view text = R"(
    g (float16[2] x) => (float16[2] y) <float16[2] w = {15360, 16384}> {
      a = Mul(x, w)  wide = Cast <to = 1> (a)  s = Softmax(wide)  y = Cast <to = 10> (s)
    })";
  EXPECT_THAT(RunPass("to_float32", text, {.same_outputs = false}), Gives(R"(
    g (float[2] x) => (float[2] y) <float[2] w = {1, 2}> { a = Mul(x, w)  s = Softmax(a)  y = Identity(s) })"));
  EXPECT_THAT(OpTypes(RunPass("to_float32(keep_io)", text, {.tolerance = 1e-3}).model.graph()),
              ::testing::ElementsAre("Cast", "Mul", "Softmax", "Cast"));
}

TEST(ToFloat32, NarrowsDoublesOnlyWhenAsked) {
  const std::string_view text =
      "g (double[2] x) => (double[2] y) <double[2] w = {0.5, 0.1}> { y = Mul(x, w) }";
  EXPECT_THAT(RunPass("to_float32", text),
              ::testing::AllOf(IsUnchanged(), Warns("use to_float32(float64)")));
  EXPECT_THAT(RunPass("to_float32(float64)", text, {.same_outputs = false}),
              Gives("g (float[2] x) => (float[2] y) <float[2] w = {0.5, 0.1}> { y = Mul(x, w) }"));
  EXPECT_THAT(
      OpTypes(RunPass("to_float32(float64, keep_io)", text, {.tolerance = 1e-6}).model.graph()),
      ::testing::ElementsAre("Cast", "Mul", "Cast"));
}

using ToFloat32InAJob = JobTest;

TEST_F(ToFloat32InAJob, SaysWhatDoublesLose) {
  const onnx::ModelProto model = ParseModel(
      "g (double[3] x) => (double[3] y) <double[3] w = {1e300, 1e-300, 0.1}> { y = Min(x, w) }");
  const v1::Report report = Must(Convert(model, {"to_float32(float64)"}));
  ASSERT_EQ(report.losses_size(), 1);
  EXPECT_EQ(report.losses(0).clamped(), 1);
  EXPECT_EQ(report.losses(0).flushed(), 1);
  EXPECT_NEAR(report.losses(0).max_error(), double{0.1F} - 0.1, 1e-15);
}

TEST(ToFloat32, LeavesAFloat32ModelAlone) {
  EXPECT_THAT(RunPass("to_float32", MatMulChain(1, 4)), IsUnchanged());
}

}  // namespace
}  // namespace onnxmill
