#include "tests/support/pass_harness.h"
#include "tests/support/runtime.h"
#include "tests/support/sandbox.h"

namespace onnxmill {
namespace {

std::string Classifier(std::string_view output, std::string_view nodes) {
  return absl::StrCat(
      R"(<ir_version: 8, opset_import: ["ai.onnx.ml" : 1, "" : 17]> g (float[n, 2] x) => ()",
      output, ") { scores = Softmax(x) ", nodes, "}");
}

TEST(RemoveZipMap, ReturnsTheScoresAndRecordsTheLabels) {
  const PassRun run = RunPass("remove_zipmap", Classifier("seq(map(string, float)) p", R"(
      maps = ai.onnx.ml.ZipMap <classlabels_strings = ["cat", "a \"dog\""]> (scores)
      p = Identity(maps))"),
                              {.same_outputs = false});
  EXPECT_THAT(run,
              Gives(Classifier("float[n, 2] p", "maps = Identity(scores)  p = Identity(maps)")));
  EXPECT_EQ(run.model.metadata_props(0).key(), "p.labels");
  EXPECT_EQ(run.model.metadata_props(0).value(), R"(["cat","a \"dog\""])");
  const Sandbox sandbox;
  const RuntimeValue scores =
      Must(RunInRuntime(sandbox.Write("m", run.model.SerializeAsString()))).at("p");
  EXPECT_NEAR(scores.values[0] + scores.values[1], 1, 1e-6);
}

TEST(RemoveZipMap, RefusesWhenTheMapsAreRead) {
  EXPECT_THAT(RunPass("remove_zipmap", Classifier("int64 count", R"(
      maps = ai.onnx.ml.ZipMap <classlabels_int64s = [3, 7]> (scores)
      count = SequenceLength(maps))")),
              Fails(Reason::kCannotConvert, "SequenceLength"));
}

TEST(RemoveZipMap, LeavesOtherModelsAlone) {
  EXPECT_THAT(RunPass("remove_zipmap", Classifier("float[n, 2] scores", "")), IsUnchanged());
}

}  // namespace
}  // namespace onnxmill
