#include "tests/support/pass_harness.h"

namespace onnxmill {
namespace {

TEST(EliminateUnusedValueInfo, KeepsOnlyIntermediateValues) {
  EXPECT_THAT(RunPass("eliminate_unused_value_info", R"(
    g (bool c, float[1] x) => (float[1] y) <float[1] n, float[1] stale, float[1] x, float[1] y> {
      n = Neg(x)
      y = If(c) <then_branch = a () => (float[1] t) <float[1] n, float[1] u, float[1] t> { u = Neg(n)  t = Neg(u) },
                 else_branch = b () => (e) { e = Abs(n) }>
    })"),
              Gives(R"(
    g (bool c, float[1] x) => (float[1] y) <float[1] n> {
      n = Neg(x)
      y = If(c) <then_branch = a () => (float[1] t) <float[1] u> { u = Neg(n)  t = Neg(u) },
                 else_branch = b () => (e) { e = Abs(n) }>
    })"));
}

}  // namespace
}  // namespace onnxmill
