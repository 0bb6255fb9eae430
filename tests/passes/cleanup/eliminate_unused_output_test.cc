#include "tests/support/pass_harness.h"

namespace onnxmill {
namespace {

using ::testing::ElementsAre;
using ::testing::IsEmpty;

TEST(EliminateUnusedOutput, RemovesOnlyWhatNothingDefines) {
  const PassRun run = RunPass("eliminate_unused_output", R"(
    g (float[1] x) => (float[1] y, float[1] dangling, float[1] x, float[1] w) <float[1] w = {1}> { y = Neg(x) })",
                              {.same_outputs = false});
  EXPECT_THAT(Names(run.model.graph().output()), ElementsAre("y", "x", "w"));
  EXPECT_THAT(run.warnings, IsEmpty());
}

TEST(EliminateUnusedOutput, RefusesToLeaveNone) {
  EXPECT_THAT(RunPass("eliminate_unused_output", "g (float[1] x) => (float[1] z) { y = Neg(x) }"),
              Fails(Reason::kCannotConvert, "extract"));
}

}  // namespace
}  // namespace onnxmill
