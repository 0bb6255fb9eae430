#include "tests/passes/simplify/cases.h"

namespace onnxmill {
namespace {

constexpr char kPass[] = "eliminate_duplicate_initializers";

TEST(EliminateDuplicateInitializers, MergesOnlyThoseOfOneTypeShapeAndContent) {
  EXPECT_THAT(RunPass(kPass, R"(
    g (float[2] x, float[2] d) => (float[1,2] y, float[2] o, int32[2] z)
      <float[2] a = {0,0}, float[2] b = {0,0}, float[1,2] c = {0,0}, float[2] d = {0,0},
       float[2] e = {0,-0.0}, float[2] o = {0,0}, int32[2] i = {0,0}> {
      y = Sum(x, a, b, c, d, e)  z = Neg(i)
    })"),
              Counts("duplicates_removed", 1));
}

TEST(EliminateDuplicateInitializers, ComparesWeightsToTheirLastByte) {
  onnx::ModelProto model =
      ParseModel("g (float[1] x) => (float[100000] y) { y = Sum(x, a, b, c) }");
  std::vector<float> values = Noise(100000);
  *model.mutable_graph()->add_initializer() = FloatTensor("a", values);
  values.back() += 1;
  *model.mutable_graph()->add_initializer() = FloatTensor("b", values);
  *model.mutable_graph()->add_initializer() = FloatTensor("c", values);
  EXPECT_THAT(Names(RunPass(kPass, model).model.graph().initializer()),
              ::testing::ElementsAre("a", "b"));
}

TEST(EliminateDuplicateInitializers, ABranchReadsOuterWeightsButNotItsSiblings) {
  onnx::ModelProto model = ParseModel(R"(
    g (bool c) => (float[512] y) {
      t = If(c) <then_branch = a () => (float[512] p) { p = Add(w0, w1) },
                 else_branch = b () => (float[512] q) { q = Mul(w0, w1) }>
      y = Add(t, outer)
    })");
  *model.mutable_graph()->add_initializer() = NoiseTensor("outer", {512}, 1);
  for (onnx::AttributeProto& branch :
       *model.mutable_graph()->mutable_node(0)->mutable_attribute()) {
    *branch.mutable_g()->add_initializer() = NoiseTensor("w0", {512}, 1);
    *branch.mutable_g()->add_initializer() = NoiseTensor("w1", {512}, 2);
  }
  EXPECT_THAT(RunPass(kPass, model), Counts("duplicates_removed", 2));
}

}  // namespace
}  // namespace onnxmill
