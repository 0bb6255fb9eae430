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

}  // namespace
}  // namespace onnxmill
