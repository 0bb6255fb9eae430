#include "tests/support/pass_harness.h"

namespace onnxmill {
namespace {

using ::testing::ElementsAre;

PassRun FusedIntoConv(std::string_view attributes, std::string_view deviation = "2, 4, 8") {
  onnx::ModelProto model = ParseModel(absl::StrCat(
      "g (float[1,3,4,4] x) => (float[1,2,?,?] y) <float[3,1,1] mean = {1, 2, 3}, "
      "int64[3] order = {1, 2, 0}, float[3,1,1] std = {",
      deviation,
      "}> { a = Sub(x, mean)  b = Gather <axis = 1> (a, order)  c = Div(b, std)  y = Conv ",
      attributes, " (c, w) }"));
  *model.mutable_graph()->add_initializer() = NoiseTensor("w", {2, 3, 3, 3});
  return RunPass("fuse_preprocessing", model, {.tolerance = 1e-5});
}

TEST(FusePreprocessing, FoldsAllIntoAConvThatDoesNotPad) {
  EXPECT_THAT(OpTypes(FusedIntoConv("").model.graph()), ElementsAre("Conv"));
}

TEST(FusePreprocessing, LeavesTheShiftBeforeAConvThatPads) {
  for (const char* padding : {"<pads = [1, 0, 0, 0]>", "<auto_pad = \"SAME_UPPER\">"}) {
    EXPECT_THAT(OpTypes(FusedIntoConv(padding).model.graph()), ElementsAre("Sub", "Conv"));
  }
}

TEST(FusePreprocessing, LeavesAScaleThatNoWeightCanHold) {
  EXPECT_THAT(FusedIntoConv("", "2, 0, 8"), IsUnchanged());
}

TEST(FusePreprocessing, LeavesWhatVariesAlongAnotherAxis) {
  EXPECT_THAT(RunPass("fuse_preprocessing", R"(
    g (float[1,2,2,2] x) => (float[1,1,2,2] y) <float[2] s = {2, 4}, float[1,2,1,1] w = {1, 3}> {
      a = Mul(x, s)  y = Conv(a, w) })"),
              IsUnchanged());
}

}  // namespace
}  // namespace onnxmill
