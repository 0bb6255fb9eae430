#include "tests/support/pass_harness.h"

namespace onnxmill {
namespace {

using ::testing::HasSubstr;
using ::testing::Not;

TEST(InferShapes, RecordsValuesInBranchesAndBehindFunctions) {
  const auto model = [](std::string_view graph) {
    return absl::StrCat(
        R"(<ir_version: 8, opset_import: ["" : 17, "local" : 1]>)", graph,
        R"(<domain: "local", opset_import: ["" : 17]> Flip (v) => (r) { r = Transpose(v) })");
  };
  EXPECT_THAT(RunPass("infer_shapes", model(R"(
    g (bool c, float[n, 3] x) => (float[?, ?] y) {
      f = local.Flip(x)
      y = If(c) <then_branch = a () => (t) { u = Neg(f)  t = Abs(u) },
                 else_branch = b () => (e) { e = Exp(f) }>
    })")),
              Gives(model(R"(
    g (bool c, float[n, 3] x) => (float[3, n] y) <float[3, n] f> {
      f = local.Flip(x)
      y = If(c) <then_branch = a () => (float[3, n] t) <float[3, n] u> { u = Neg(f)  t = Abs(u) },
                 else_branch = b () => (float[3, n] e) { e = Exp(f) }>
    })")));
}

TEST(InferShapes, ReadsABigShapeOperand) {
  onnx::ModelProto model = ParseModel(R"(
    g (float[600] x) => (float[?] y) <int64 first = {0}> {
      pieces = SplitToSequence(x, sizes)
      y = SequenceAt(pieces, first)
    })");
  *model.mutable_graph()->add_initializer() =
      RawTensor("sizes", onnx::TensorProto::INT64, {200}, BytesOf(std::vector<int64_t>(200, 3)));
  EXPECT_TRUE(RunPass("infer_shapes(strict)", model).changed);
}

TEST(InferShapes, DoesNotTakeADefaultForAValue) {
  const PassRun run = RunPass("infer_shapes", R"(
    g (float[6] x, int64[2] to = {2, 3}) => (float[?, ?] y) { y = Reshape(x, to) })");
  EXPECT_THAT(GraphText(run.model), Not(HasSubstr("float[2,3]")));
}

TEST(InferShapes, DoesNoArithmeticOnMinusOne) {
  onnx::ModelProto model = ParseModel(
      "g (float[1] x) => (float[?] y) { twice = Concat <axis = 0> (x, x)  y = Neg(twice) }");
  model.mutable_graph()
      ->mutable_input(0)
      ->mutable_type()
      ->mutable_tensor_type()
      ->mutable_shape()
      ->mutable_dim(0)
      ->set_dim_value(-1);
  const PassRun run = RunPass("infer_shapes", model, {.valid = false});
  EXPECT_FALSE(run.model.graph().value_info(0).type().tensor_type().shape().dim(0).has_dim_value());
}

TEST(InferShapes, FollowsShapeArithmeticOnRequest) {
  constexpr std::string_view kModel = R"(
    g (float[2, 3] x, float[6] v) => (float[?, ?] y) { s = Shape(x)  y = Reshape(v, s) })";
  EXPECT_THAT(GraphText(RunPass("infer_shapes", kModel).model), Not(HasSubstr("float[2,3] y")));
  EXPECT_THAT(GraphText(RunPass("infer_shapes(propagate_data)", kModel).model),
              HasSubstr("float[2,3] y"));
}

TEST(InferShapes, FollowsShapeArithmeticInOldOpsetsToo) {
  const PassRun run = RunPass("infer_shapes(propagate_data)", R"(
    <ir_version: 6, opset_import: ["" : 11]>
    g (float[n, 6] x) => (float[?, ?, ?] y) <int64 first = {0}, int64[2] rest = {2, 3}> {
      s = Shape(x)
      batch = Gather(s, first)
      list = Unsqueeze <axes = [0]> (batch)
      to = Concat <axis = 0> (list, rest)
      y = Reshape(x, to)
    })");
  EXPECT_THAT(GraphText(run.model), HasSubstr("float[n,2,3] y"));
}

TEST(InferShapes, TakesNoMatrixOfSizesForAList) {
  const PassRun run = RunPass("infer_shapes(propagate_data)", R"(
    g (float[2, 3] x) => (float[?, ?] z) <int64[1] axes = {0}, int64 first = {0}> {
      s = Shape(x)
      rows = Unsqueeze(s, axes)
      row = Gather(rows, first)
      y = Reshape(x, row)
      z = Neg(y)
    })");
  EXPECT_EQ(run.status, absl::OkStatus());
}

TEST(InferShapes, KeepsApartTheValuesThatSiblingBranchesNameAlike) {
  const PassRun run = RunPass("infer_shapes(strict, propagate_data)", R"(
    g (bool c, float[6] v, float[2, 3] p, float[3, 2] q) => (float[?, ?] y) {
      y = If(c) <then_branch = a () => (t) { s = Shape(p)  t = Reshape(v, s) },
                 else_branch = b () => (e) { s = Shape(q)  e = Reshape(v, s) }>
    })");
  EXPECT_THAT(GraphText(run.model), AllOf(HasSubstr("float[2,3] t"), HasSubstr("float[3,2] e")));
}

TEST(InferShapes, PropagatesNoDataThroughALongVector) {
  EXPECT_THAT(RunPass("infer_shapes(strict, propagate_data)",
                      "g (float[100000000000] x) => (float[?] y) { y = Add(x, x) }",
                      {.same_outputs = false}),
              Gives("g (float[100000000000] x) => (float[100000000000] y) { y = Add(x, x) }"));
}

TEST(InferShapes, StopsAtAFaultOnlyIfStrict) {
  constexpr std::string_view kModel = "g (float[2, 3] x) => (float[2, 3] y) { y = MatMul(x, x) }";
  EXPECT_THAT(RunPass("infer_shapes(strict=true)", kModel),
              Fails(Reason::kCannotConvert, "MatMul"));
  EXPECT_THAT(RunPass("infer_shapes", kModel, {.valid = false, .same_outputs = false}),
              AllOf(IsUnchanged(), Warns("the input fails ONNX's full check")));
}

TEST(InferShapes, GoesOnFromWhatIsDeclaredForAnUnknownOperator) {
  const PassRun run = RunPass("infer_shapes(strict)", R"(
    g (float[2, 4] x) => (float[?, ?] y) <float[4] scale = {1, 2, 3, 4}, float[2, 4] normal> {
      normal = SimplifiedLayerNormalization(x, scale)
      y = Transpose(normal)
    })",
                              {.valid = false});
  EXPECT_THAT(GraphText(run.model), HasSubstr("float[4,2] y"));
}

TEST(InferShapes, AnAttentionOfUnknownWidthDoesNotGetAWidthOfZero) {
  const PassRun run = RunPass("infer_shapes", R"(<ir_version: 11, opset_import: ["" : 23]>
    g (float[2,3,w] x) => (float[2,3,w] y) {
      a = Attention <q_num_heads = 2, kv_num_heads = 2> (x, x, x)  y = Relu(a) })",
                              {.valid = false, .same_outputs = false});
  ASSERT_EQ(run.status, absl::OkStatus());
  ASSERT_EQ(run.model.graph().value_info_size(), 1);
  EXPECT_FALSE(run.model.graph().value_info(0).type().tensor_type().shape().dim(2).has_dim_value());
}

}  // namespace
}  // namespace onnxmill
