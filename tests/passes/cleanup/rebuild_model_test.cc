#include "tests/support/pass_harness.h"

namespace onnxmill {
namespace {

using ::testing::ElementsAre;

constexpr std::string_view kUntidy = R"(
  <ir_version: 7, opset_import: ["" : 12], producer_name: "torch", metadata_props: ["licence" : "MIT"]>
  g (float[1, 1] x, float[1] spare) => (float[1] y) <float[1] w = {2}, float[1] unused = {3}> {
    s = Squeeze <axes = [0]> (x)
    y = Mul(s, w)
  })";

TEST(RebuildModel, TidiesAndKeepsTheOpset) {
  const PassRun run = RunPass("rebuild_model", kUntidy);
  EXPECT_THAT(run, Gives(R"(
    g (float[1, 1] x, float[1] w = {2}) => (float[1] y) {
      [Squeeze_0] s = Squeeze <axes = [0]> (x)
      [Mul_1] y = Mul(s, w)
    })"));
  EXPECT_EQ(run.model.opset_import(0).version(), 12);
  EXPECT_EQ(run.model.producer_name(), "onnxmill");
  EXPECT_EQ(run.model.metadata_props_size(), 1);
}

TEST(RebuildModel, ReallyConvertsAndSkipsStepsOnRequest) {
  const PassRun run =
      RunPass("rebuild_model(opset=13, eliminate=false, rename=false, producer=mine)", kUntidy);
  EXPECT_THAT(Names(run.model.graph().input()), ElementsAre("x", "spare", "w", "unused", "s_axes"));
  EXPECT_THAT(Names(run.model.graph().node()), ElementsAre("", ""));
  EXPECT_EQ(run.model.producer_name(), "mine");
}

TEST(RebuildModel, MakesLaterWeightPassesWarn) {
  EXPECT_THAT(RunPass("rebuild_model, compress_weights", kUntidy),
              Warns("remove_initializer_from_input"));
}

}  // namespace
}  // namespace onnxmill
