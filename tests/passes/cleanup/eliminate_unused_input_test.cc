#include "tests/support/pass_harness.h"

namespace onnxmill {
namespace {

TEST(EliminateUnusedInput, RemovesAnInputWithItsDefault) {
  EXPECT_THAT(
      RunPass("eliminate_unused_input",
              "g (float[1] a, float[1] x, float[1] d = {1}) => (float[1] y) { y = Neg(x) }"),
      Gives("g (float[1] x) => (float[1] y) { y = Neg(x) }"));
}

TEST(EliminateUnusedInput, KeepsCapturedAndReturnedInputsAndALoopsSignature) {
  EXPECT_THAT(RunPass("eliminate_unused_input", R"(
    g (float[1] x, float[1] captured, float[1] returned) => (float[1] y, float[1] returned) <int64 n = {2}> {
      y = Loop(n, "", x) <body = l (int64 i, bool go, float[1] ignored) => (bool more, float[1] next) {
        more = Identity(go)
        next = Neg(captured)
      }>
    })"),
              IsUnchanged());
}

}  // namespace
}  // namespace onnxmill
