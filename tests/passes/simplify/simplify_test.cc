#include <array>

#include "base/error.h"
#include "tests/passes/simplify/cases.h"
#include "tests/support/random_graph_motifs.h"

namespace onnxmill {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;

constexpr char kLinear[] = R"(
  g (float[n,4] x, float[4,4] w, float[4] wb) => (float[n,4] y) {
    t = Transpose(w)  i = Identity(x)  p = MatMul(i, t)  y = Add(p, wb)  dead = Neg(p)
  })";

TEST(Simplify, RunsAllPassesButThoseSkipped) {
  const Checks close = {.tolerance = 1e-6};
  EXPECT_THAT(RunPass("simplify", WithWeights(kLinear), close), Leaves("Gemm"));
  EXPECT_THAT(RunPass("simplify(skip=fuse_gemm, skip=Fold_Constants)", WithWeights(kLinear)),
              Leaves("Transpose MatMul Add"));
  EXPECT_THAT(RunPass("simplify(skip=fuse_gem)", WithWeights(kLinear)).status.message(),
              HasSubstr("Did you mean fuse_gemm?"));
}

TEST(Simplify, WarnsAtItsBound) {
  EXPECT_THAT(RunPass("simplify(max_rounds=1)", WithWeights(kLinear), {.idempotent = false}),
              AllOf(Leaves("MatMul Add"), Warns("still changing after 1 round")));
  EXPECT_TRUE(HasReason(RunPass("simplify(max_rounds=0)", kLinear).status, Reason::kBadOption));
}

TEST(Simplify, DoesNotUndoCompressWeights) {
  EXPECT_THAT(RunPass("compress_weights, simplify(max_growth=1GiB)", WithWeights(R"(
    g (float[n,32] x, float[32,32] w) => (float[n,32] y) { y = MatMul(x, w) })"),
                      {.tolerance = 1e-2}),
              Leaves("Cast MatMul"));
}

TEST(Simplify, KeepsTheSignatureCustomOperatorsAndMetadata) {
  const PassRun run = RunPass("simplify", R"(
    <ir_version: 8, opset_import: ["" : 17, "custom" : 1, "spare" : 1], metadata_props: ["k" : "v"]>
    g (float[2] x, float unused, float default) => (float[2] y) <float default = {1}, float c = {2}> {
      a = custom.Identity(c)  b = custom.Identity(c)  i = Identity(x)  y = Sum(a, b, i)
    })",
                              {.same_outputs = false});
  EXPECT_THAT(run, Leaves("Identity Identity Sum"));
  EXPECT_THAT(Names(run.model.graph().input()), ::testing::ElementsAre("x", "unused", "default"));
  EXPECT_EQ(run.model.opset_import_size(), 3);
  EXPECT_EQ(run.model.metadata_props_size(), 1);
}

TEST(Simplify, KeepsAnAnnotatedValue) {
  onnx::ModelProto model =
      ParseModel("g (float[2] x) => (float[2] y) { a = Transpose(x)  y = Neg(a) }");
  model.mutable_graph()->add_quantization_annotation()->set_tensor_name("a");
  EXPECT_THAT(RunPass("simplify", model), Leaves("Identity Neg"));
}

TEST(Simplify, WorksInFunctionsButNotOnTheirAttributes) {
  const PassRun run = RunPass("simplify", R"(
    <ir_version: 9, opset_import: ["" : 17, "local" : 1]>
    g (float[2] x) => (float[2] y) { y = local.F <slope = 0.5> (x) }
    <domain: "local", opset_import: ["" : 17]>
    F <slope> (v) => (r) {
      c = Constant <value_float = 2.0> ()  d = Neg(c)  e = LeakyRelu <alpha: float = @slope> (d)
      i = Identity(v)  r = Mul(i, e)
    })");
  EXPECT_THAT(run, AllOf(Counts("nodes_folded", 1), Counts("no_ops_removed", 1)));
}

TEST(Simplify, ALoopsInputDoesNotCaptureAnOuterValueOfItsName) {
  EXPECT_THAT(RunPass("simplify", R"(
    g (float[2] x) => (float[2] y) <int64 trips = {30}> {
      outer = Identity(x)
      y = Loop(trips, , x) <body = b (int64 i, bool go, float[2] x) => (bool more, float[2] next) {
        more = Identity(go)  next = Add(x, outer)
      }>
    })"),
              Leaves("Loop"));
}

TEST(Simplify, LeavesMalformedNodesAndSimplifiesTheRest) {
  for (const char* node :
       {"Conv(i)", "Transpose <perm = [7]> (i)", "Concat <axis = 0> (i, , i)", "Slice(i)",
        "Reshape(i, i)", "Add(i, nowhere, i)", "If(i)", "Gemm(i, i)", "Pad(i, k)", "Cast(i)",
        "Slice(i, k, k, k, k)", "Squeeze(i, k)", "Constant(i)", "Expand(i, k)"}) {
    const PassRun run = RunPass("simplify",
                                absl::StrCat(R"(
      g (float[2] x) => (float[2] y, int64[1] k) <int64[1] k = {-5}> { i = Identity(x)  y = )",
                                             node, "}"),
                                {.valid = false, .same_outputs = false});
    EXPECT_THAT(run, Counts("no_ops_removed", 1)) << node;
  }
}

TEST(Simplify, DoesNotUncoverWhatOnlyInferenceObjectsTo) {
  EXPECT_THAT(RunPass("simplify", R"(
    g () => (int64[?] y) <int64 zero = {0}, int64 one = {1}, int64[1] n = {-900}> {
      s = Neg(n)  y = Range(zero, s, one)
    })"),
              AllOf(Leaves("Range"), Counts("ranges_repaired", 1)));
  // The first branch is for other sizes, and is never taken.
  EXPECT_THAT(RunPass("simplify", WithWeights(R"(
    g (float[6] x, float[2,3] like, float[4,3] w, float p) => (float[?,?] y) <float top = {9}> {
      s = Shape(like)  t = Max(s, s)  r = Reshape(x, t)  c = Greater(p, top)
      i = If(c) <then_branch = a () => (float[?,?] u) { u = MatMul(r, w) },
                 else_branch = b () => (float[?,?] v) { n = Neg(r)  v = Identity(n) }>
      y = Identity(i)
    })")),
              AllOf(Leaves("Shape Max Reshape Greater If"), Counts("no_ops_removed", 2)));
}

TEST(Simplify, SaysWhyItLeavesAModelAlone) {
  EXPECT_THAT(
      RunPass("simplify", AtOpset(6, "g (float x) => (float y) { a = Identity(x)  y = Neg(a) }"),
              {.same_outputs = false}),
      AllOf(IsUnchanged(), Warns("convert_opset")));
}

class RandomMotifsTest : public ::testing::TestWithParam<unsigned> {};
INSTANTIATE_TEST_SUITE_P(Seeds, RandomMotifsTest, ::testing::Values(0, 100000, 200000, 300000));

TEST_P(RandomMotifsTest, SimplifyReachesAFixedPointWithTheSameOutputs) {
  static constexpr std::array kSkipped = {"lift_constants", "eliminate_no_ops", "resolve_shapes",
                                          "fold_constants", "inline_branches"};
  // --gtest_random_seed=N tries other graphs.
  const unsigned first = GetParam() + (100 * GTEST_FLAG_GET(random_seed));
  std::map<std::string, int64_t> counters;
  for (unsigned seed = first; seed < first + 100; ++seed) {
    const std::string chain =
        seed % 4 == 0 ? absl::StrCat("simplify(skip=", kSkipped[seed % kSkipped.size()], ")")
                      : "simplify";
    const onnx::ModelProto model = RandomMotifs(seed);
    SCOPED_TRACE(absl::StrCat("seed ", seed, ": ", chain, "\n", GraphText(model)));
    const PassRun run = RunPass(chain, model, {.tolerance = 1e-4, .dynamic_size = 1 + (seed % 3)});
    ASSERT_EQ(run.status, absl::OkStatus());
    // A skipped set may leave a branch that ONNX Runtime's optimizer would fail on.
    EXPECT_THAT(run.warnings, ::testing::Each(::testing::HasSubstr("the branch was inlined")));
    EXPECT_TRUE(run.warnings.empty() || chain != "simplify");
    EXPECT_EQ(Names(run.model.graph().output()), Names(model.graph().output()));
    counters.insert(run.counters.begin(), run.counters.end());
  }
  for (const char* counter :
       {"branches_inlined", "fused_into_weights", "gemms_fused", "nodes_folded", "pads_fused",
        "runs_fused", "subexpressions_merged", "targets_made_constant"}) {
    EXPECT_TRUE(counters.contains(counter)) << "no graph was a case for " << counter;
  }
}

TEST(Simplify, LeavesQuantizeAndDequantizeWhereTheyStand) {
  ExpectAll("simplify",
            {
                {R"(g (float[2,4] x, float[4,4] w) => (float[2,4] y) <float s = {0.01}> {
            q = QuantizeLinear(w, s)  d = DequantizeLinear(q, s)  y = MatMul(x, d) })",
                 kStays},
                {R"(g (float[4] x) => (float[4] y, float[4] z) <float s = {0.01}> {
            q = QuantizeLinear(x, s)  a = DequantizeLinear(q, s)  b = DequantizeLinear(q, s)
            y = Tanh(a)  z = Sigmoid(b) })",
                 kStays},
            });
}

TEST(Simplify, TakesOneNameForOneSizeOnlyWhereThatIsForcedOrAsked) {
  const auto sized_by = [](std::string_view link) {
    return absl::StrCat(
        "g (float[n,2] x, float[n,2] z) => (float[?,?] y, float[?,?] both) { s = Shape(z)  e = "
        "Expand(x, s)  y = Neg(e) both = ",
        link, "}");
  };
  ExpectAll("simplify", {{sized_by("Concat <axis = 0> (x, z)"), kStays},
                         {sized_by("Concat <axis = 1> (x, z)"), "Neg Concat"}});
  ExpectAll("simplify(trust_dim_names)", {{sized_by("Concat <axis = 0> (x, z)"), "Neg Concat"}});
}

TEST(Simplify, DoesNotFoldTheShapesThatOnnxInfersWrongly) {
  for (
      const std::string& text :
      {std::string(
           R"(g (float[10] x) => (int64[1] y) <float[1] s = {0.7}> { r = Resize(x, "", s)  y = Shape(r) })"),
       std::string(R"(g (float[1,1,12] x) => (int64[3] y) {
               p = MaxPool <kernel_shape = [1], strides = [2], ceil_mode = 1> (x)  y = Shape(p) })"),
       AtOpset(
           10,
           "g (float[3] x) => (int64[?] y) { u = Unsqueeze <axes = [-1]> (x)  y = Shape(u) }")}) {
    EXPECT_EQ(RunPass("simplify", text).status, absl::OkStatus()) << text;
  }
}

TEST(Simplify, RecordsTheOutputSizesThatItHasLearned) {
  const PassRun run =
      RunPass("simplify",
              "g (float[2,3] x) => (float[a,b] y) { s = Shape(x)  r = Reshape(x, s)  y = Neg(r) }");
  EXPECT_THAT(run, Gives("g (float[2,3] x) => (float[2,3] y) { y = Neg(x) }"));
}

TEST(Simplify, KeepsTheNamesThatABeamSearchReliesOn) {
  const PassRun run =
      RunPass("simplify", R"(<ir_version: 8, opset_import: ["" : 17, "com.microsoft" : 1]>
    g (int32[1,2] input_ids) => (int32[?,?,?] y) {
      logits = Abs(input_ids)
      y = com.microsoft.BeamSearch(logits) <decoder = d (int32[1,2] input_ids) => (float[1,2] logits) {
        c = Cast <to = 1> (input_ids)  logits = Identity(c) }> })",
              {.valid = false, .same_outputs = false});
  const onnx::GraphProto& decoder = run.model.graph().node(1).attribute(0).g();
  EXPECT_EQ(decoder.input(0).name(), "input_ids");
  EXPECT_EQ(decoder.output(0).name(), "logits");
}

}  // namespace
}  // namespace onnxmill
