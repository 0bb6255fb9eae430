#include "tests/support/pass_harness.h"

namespace onnxmill {
namespace {

using ::testing::ElementsAre;
using ::testing::IsEmpty;

TEST(IncludeInitializerToGraphInput, AppendsThoseOfTheMainGraphOnce) {
  const PassRun run = RunPass("include_initializer_to_graph_input", R"(
    g (bool c, float[1] d = {1}) => (float[1] y) <float s = {2}> {
      y = If(c) <then_branch = a () => (t) <float v = {2}> { t = Mul(d, v) }, else_branch = b () => (e) { e = Mul(d, s) }>
    })");
  EXPECT_THAT(Names(run.model.graph().input()), ElementsAre("c", "d", "s"));
  EXPECT_THAT(run.model.graph().node(0).attribute(0).g().input(), IsEmpty());
}

// The harness loads each result with ONNX Runtime's optimizer on.
TEST(IncludeInitializerToGraphInput, AFloat16DefaultDoesNotCrashTheOptimizer) {
  for (const std::string_view text :
       {"g (float[2] x) => (float[2] y) <float16[2] w = {15360, 0}> { c = Cast <to = 1> (w)  y = "
        "Add(x, c) }",
        "g (float16[2,1] x) => (float16[2,1] y) <float16[1,1] w = {15360}> { y = MatMul(x, w) }"}) {
    EXPECT_THAT(RunPass("include_initializer_to_graph_input", text),
                Warns("a float16 input that has a default"));
  }
}

}  // namespace
}  // namespace onnxmill
