#include "tests/support/jobs.h"
#include "tests/support/pass_harness.h"

namespace onnxmill {
namespace {

using ::testing::AllOf;

onnx::ModelProto Biased() {
  return ParseModel(
      "g (float[2] x) => (float[2] y) <float[2] b = {1, 2}> { s = Add(x, b)  y = Tanh(s) }");
}

TEST(Repairs, DropWhatStandsTwiceOrHasNoName) {
  onnx::ModelProto twice = Biased();
  *twice.mutable_graph()->add_initializer() = Biased().graph().initializer(0);
  *twice.mutable_graph()->add_input() = Biased().graph().input(0);
  *twice.mutable_graph()->add_initializer() = FloatTensor("", {1});
  const Sandbox sandbox;
  const auto path = sandbox.Write("in", twice.SerializeAsString());
  EXPECT_EQ(Must(ConvertFile(path, sandbox / "out", {"eliminate_dead_nodes"})).warnings_size(), 3);
  EXPECT_EQ(GraphText(LoadModel(sandbox / "out")), GraphText(Biased()));
  EXPECT_THAT(ConvertFile(path, sandbox / "checked", {"check"}),
              Fails(Reason::kCheckFailed, "second"));
}

TEST(Repairs, RefuseTwoDefinitionsThatDiffer) {
  onnx::ModelProto model = Biased();
  *model.mutable_graph()->add_initializer() = FloatTensor("b", {1, 3});
  EXPECT_THAT(RunPass("simplify", model), Fails(Reason::kInvalidModel, "defined twice"));
}

TEST(Repairs, ImportTheDomainOfAKnownOperator) {
  const PassRun run =
      RunPass("name_nodes", "g (float[2] x) => (float[2] y) { y = com.microsoft.Gelu(x) }");
  EXPECT_THAT(run, Warns("without an import"));
  EXPECT_EQ(run.model.opset_import(1).domain(), "com.microsoft");
}

TEST(Repairs, CorrectStaleRecordsInsteadOfSpreadingThem) {
  EXPECT_THAT(
      RunPass(
          "infer_shapes",
          "g (float[8] x) => (float[8] y) <float[4] h> { h = Neg(x)  r = Relu(h)  y = Abs(r) }"),
      AllOf(Warns("stale"), Gives("g (float[8] x) => (float[8] y) <float[8] h, float[8] r> { h = "
                                  "Neg(x)  r = Relu(h)  y = Abs(r) }")));
}

TEST(Repairs, DropAnUnusedInitializerWithoutData) {
  onnx::ModelProto model = Biased();
  *model.mutable_graph()->add_initializer() =
      RawTensor("hollow", onnx::TensorProto::FLOAT, {4}, "");
  const Sandbox sandbox;
  Must(
      ConvertFile(sandbox.Write("in", model.SerializeAsString()), sandbox / "out", {"name_nodes"}));
  EXPECT_EQ(LoadModel(sandbox / "out").graph().initializer_size(), 1);
  model.mutable_graph()->mutable_node(0)->set_input(1, "hollow");
  EXPECT_THAT(RunPass("name_nodes", model), Fails(Reason::kInvalidTensor, "\"hollow\""));
}

TEST(RuntimeTraps, OfFloat16MasksAreWrittenAround) {
  const auto halved = [](std::string_view body) {
    return RunPass(
        "to_float16",
        absl::StrCat(
            "g (float[2,2] x, float[2,2] m, bool[2,2] seen) => (float[2,2] y) <float one = {1}, "
            "float two = {2}, float low = {-10000}, float e = {0.001}> { t = Tanh(x) ",
            body, "}"),
        {.tolerance = 1e-2, .idempotent = false});
  };
  EXPECT_THAT(halved("s = Div(t, two)  z = Sub(m, m)  k = Add(z, one)  i = Sub(one, k)  a = Mul(i, "
                     "low)  b = Add(s, a)  y = Softmax(b)"),
              Warns("BERT's attention"));
  EXPECT_THAT(halved("s = Div(t, two)  w = Where(seen, s, low)  y = Softmax(w)"),
              Warns("GPT-2's attention"));
}

// The harness loads each result with the optimizer on.
TEST(RuntimeTraps, AreWrittenAround) {
  EXPECT_THAT(RunPass("to_float16",
                      R"(g (float[n,2,2] x) => (float[2,n,2] y) <float[2,2] w = {1, 2, 3, 4}> {
      t = Transpose <perm = [1,0,2]> (x)  y = MatMul(t, w) })",
                      {.tolerance = 1e-2, .idempotent = false}),
              Warns("Transpose of the batch"));
  EXPECT_THAT(RunPass("convert_opset(version=17)", R"(<ir_version: 8, opset_import: ["" : 14]>
    g (float16[2,2] h) => (float[2,2] y) <float two = {2}, float e = {1e-5}, float[2] k = {1, 2}> {
      x = Cast <to = 1> (h)  m = ReduceMean <axes = [-1]> (x)  d = Sub(x, m)  p = Pow(d, two)
      v = ReduceMean <axes = [-1]> (p)  a = Add(v, e)  r = Sqrt(a)  n = Div(d, r)  s = Mul(n, k)  y = Add(s, k) })"),
              Warns("Cast before a spelled-out"));
  EXPECT_THAT(RunPass("convert_opset(version=21)",
                      R"(g (float[2,3] x) => (float[3,2] y) <float s = {0.01}, int8 z = {0}> {
      q = QuantizeLinear(x, s, z)  d = DequantizeLinear(q, s, z)  y = Transpose(d) })"),
              Warns("signed 8-bit"));
  EXPECT_THAT(RunPass("convert_opset(version=19)",
                      R"(g (float[1,8,8,3] x) => (float[1,4,4,3] y) <int64[4] s = {1, 3, 4, 4}> {
      t = Transpose <perm = [0,3,1,2]> (x)  r = Resize <mode = "cubic"> (t, , , s)
      y = Transpose <perm = [0,2,3,1]> (r) })"),
              Warns("cubic Resize"));
}

TEST(RuntimeTraps, AnIfThatFixedShapesDecideIsInlinedIfItHoldsWeights) {
  const auto fixed = [](int size) {
    return RunPass("fix_shapes(dim=n:2)",
                   absl::StrCat(R"(
      g (float[n,1] x) => (float[n,?] y) <int64[1] two = {2}, int64[1] size = {)",
                                size, R"(}> {
        s = Shape <end = 1> (x)  c = Equal(s, two)
        y = If(c) <then_branch = a () => (float[n,?] u) { t = ConstantOfShape <value = float[1] {3}> (size)  u = Mul(x, t) },
                   else_branch = b () => (float[n,?] v) { v = Neg(x) }> })"),
                   {.idempotent = false});
  };
  EXPECT_THAT(fixed(32), Warns("the branch was inlined in 1 place"));
  EXPECT_THAT(OpTypes(fixed(31).model.graph()), ::testing::Contains("If"));
}

}  // namespace
}  // namespace onnxmill
