#include "tests/support/pass_harness.h"

namespace onnxmill {
namespace {

using ::testing::ElementsAre;

constexpr std::string_view kUnnamed = R"(
  g (bool c, float[1] x) => (float[1] y) {
    n = Neg(x)
    [Neg_0] y = If(c) <then_branch = a () => (t) { t = Neg(n) }, else_branch = b () => (e) { e = Abs(n) }>
  })";

TEST(NameNodes, CountsOnIntoSubgraphs) {
  const PassRun run = RunPass("name_nodes", kUnnamed);
  EXPECT_THAT(Names(run.model.graph().node()), ElementsAre("Neg_0", "If_1"));
  EXPECT_THAT(Names(run.model.graph().node(1).attribute(0).g().node()), ElementsAre("Neg_2"));
}

TEST(NameNodes, KeepsExistingNamesAndAvoidsThem) {
  EXPECT_THAT(Names(RunPass("name_nodes(only_missing)", kUnnamed).model.graph().node()),
              ElementsAre("Neg_0_1", "Neg_0"));
}

}  // namespace
}  // namespace onnxmill
