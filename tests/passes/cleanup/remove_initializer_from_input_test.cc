#include "tests/support/pass_harness.h"

namespace onnxmill {
namespace {

using ::testing::ElementsAre;

TEST(RemoveInitializerFromInput, LetsWeightPassesAtTheWeights) {
  EXPECT_THAT(RunPass("remove_initializer_from_input, compress_weights",
                      "g (float[1] x, float[1] w = {2}) => (float[1] y) { y = Mul(x, w) }"),
              Counts("compressed", 1));
}

TEST(RemoveInitializerFromInput, RaisesIr3OnlyIfItHasTo) {
  const std::string header = R"(<ir_version: 3, opset_import: ["" : 8]>)";
  const PassRun run =
      RunPass("remove_initializer_from_input",
              header + "g (float[1] x, float[1] w = {2}) => (float[1] y) { y = Mul(x, w) }");
  EXPECT_EQ(run.model.ir_version(), 4);
  EXPECT_THAT(Names(run.model.graph().input()), ElementsAre("x"));
  EXPECT_THAT(RunPass("remove_initializer_from_input",
                      header + "g (float[1] x) => (float[1] y) { y = Neg(x) }"),
              IsUnchanged());
}

}  // namespace
}  // namespace onnxmill
