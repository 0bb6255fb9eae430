#include "tests/support/pass_harness.h"

namespace onnxmill {
namespace {

using ::testing::ElementsAre;

TEST(EliminateUnusedProtos, DoesAllFour) {
  EXPECT_THAT(RunPass("eliminate_unused_protos", R"(
    g (float[1] x, float[1] spare) => (float[1] y, float[1] dangling) <float[1] w = {1}, float[1] stale> {
      y = Neg(x)
    })",
                      {.same_outputs = false}),
              Gives("g (float[1] x) => (float[1] y) { y = Neg(x) }"));
}

TEST(EliminateUnusedProtos, KeepsAnIr3ModelValid) {
  EXPECT_THAT(Names(RunPass("eliminate_unused_protos", R"(
    <ir_version: 3, opset_import: ["" : 8]>
    g (float[1] x, float[1] w = {1}, float[1] unused = {2}) => (float[1] y) { y = Mul(x, w) })")
                        .model.graph()
                        .input()),
              ElementsAre("x", "w"));
}

}  // namespace
}  // namespace onnxmill
