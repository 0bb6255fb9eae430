#include "tests/support/pass_harness.h"

namespace onnxmill {
namespace {

using ::testing::ElementsAre;

TEST(EliminateUnusedInitializer, KeepsAWeightReadOnlyInABranchOrReturned) {
  EXPECT_THAT(RunPass("eliminate_unused_initializer", R"(
    g (bool c, float[1] x) => (float[1] y, float[1] k) <float[1] w = {2}, float[1] k = {3}> {
      y = If(c) <then_branch = a () => (t) { t = Mul(x, w) },
                 else_branch = b () => (e) { e = Identity(x) }>
    })"),
              IsUnchanged());
}

TEST(EliminateUnusedInitializer, RemovesInEveryGraphAndTakesADefaultsInputAlong) {
  EXPECT_THAT(RunPass("eliminate_unused_initializer", R"(
    g (bool c, float[1] x, float[1] d = {1}) => (float[1] y) <float[1] w = {2}> {
      y = If(c) <then_branch = a () => (t) <float[1] v = {2}> { t = Neg(x) },
                 else_branch = b () => (e) <float[1] v = {2}> { e = Mul(x, v) }>
    })"),
              Gives(R"(
    g (bool c, float[1] x) => (float[1] y) {
      y = If(c) <then_branch = a () => (t) { t = Neg(x) },
                 else_branch = b () => (e) <float[1] v = {2}> { e = Mul(x, v) }>
    })"));
}

TEST(EliminateUnusedInitializer, KeepsWhatALiveAnnotationNames) {
  onnx::ModelProto model = ParseModel(
      "g (float[1] x) => (float[1] y) <float y_scale = {2}, float gone_scale = {3}> { y = Neg(x) "
      "}");
  for (const std::string name : {"y", "gone"}) {
    onnx::TensorAnnotation& annotation = *model.mutable_graph()->add_quantization_annotation();
    annotation.set_tensor_name(name);
    annotation.add_quant_parameter_tensor_names()->set_value(name + "_scale");
  }
  const PassRun run = RunPass("eliminate_unused_initializer", model);
  EXPECT_THAT(Names(run.model.graph().initializer()), ElementsAre("y_scale"));
  EXPECT_EQ(run.model.graph().quantization_annotation_size(), 1);
}

}  // namespace
}  // namespace onnxmill
