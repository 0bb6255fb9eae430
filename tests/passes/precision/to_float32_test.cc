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

TEST(ToFloat32, LeavesAFloat32ModelAlone) {
  EXPECT_THAT(RunPass("to_float32", MatMulChain(1, 4)), IsUnchanged());
}

}  // namespace
}  // namespace onnxmill
