#include <limits>

#include "tests/support/jobs.h"
#include "tests/support/pass_harness.h"

namespace onnxmill {
namespace {

using ::testing::AllOf;
using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

constexpr Checks kDialect = {.valid = false, .same_outputs = false};

PassRun ToMpsx(std::string_view text, std::string_view options = "strict=false") {
  return RunPass(absl::StrCat("convert_onnx_to_mpsx(", options, ")"), text, kDialect);
}

TEST(ConvertOnnxToMpsx, TransposesDepthwiseWeightsAndKeepsOnlyWhatRuns) {
  const PassRun run = ToMpsx(R"(
    <ir_version: 7, opset_import: ["" : 12], doc_string: "doc", metadata_props: ["k" : "v"], producer_version: "2">
    g (float[1,2,3,3] x) => (float[1,1,3,2] y) <float[2,1,1,2] w = {1, 2, 3, 4}, float[1,2,1,1] v = {5, 6}, float[1,2,3,2] d> {
      d = Conv <group = 2> (x, w)
      y = Conv(d, v)
    })",
                             "strict");
  EXPECT_THAT(run, Gives(R"(
    g (float[1,2,3,3] x) => (float[1,1,3,2] y) <float[1,2,1,2] w = {1, 2, 3, 4}, float[1,2,1,1] v = {5, 6}> {
      d = Conv <group = 2> (x, w)
      y = Conv(d, v)
    })"));
  onnx::ModelProto header = run.model;
  header.clear_graph();
  onnx::ModelProto expected = ParseModel(
      R"(<ir_version: 7, opset_import: ["" : 12], producer_name: "MPSX"> g () => () {})");
  expected.clear_graph();
  EXPECT_EQ(header.SerializeAsString(), expected.SerializeAsString());
  EXPECT_THAT(run.warnings, IsEmpty());
}

TEST(ConvertOnnxToMpsx, ReallyTransposesAWiderWeightAndWarnsOfIt) {
  EXPECT_THAT(
      ToMpsx(R"(g (float[1,6,1,1] x) => (float[1,2,1,1] y) <float[2,3,1,1] w = {1, 2, 3, 4, 5, 6}> {
    y = Conv <group = 2> (x, w) })"),
      AllOf(Warns("for a depthwise one"), Gives(R"(
    g (float[1,6,1,1] x) => (float[1,2,1,1] y) <float[3,2,1,1] w = {1, 4, 2, 5, 3, 6}> { y = Conv <group = 2> (x, w) })")));
}

TEST(ConvertOnnxToMpsx, CopiesAWeightThatAnotherNodeReadsToo) {
  const PassRun run =
      ToMpsx(R"(g (float[1,2,1,1] x) => (float[2,2,1,1] y) <float[2,1,1,1] w = {1, 2}> {
    d = Conv <group = 2> (x, w)
    y = Add(d, w) })");
  EXPECT_THAT(run.model.graph().node(0).input(), ElementsAre("x", "w_depthwise"));
  EXPECT_THAT(run.model.graph().initializer(0).dims(), ElementsAre(2, 1, 1, 1));
}

TEST(ConvertOnnxToMpsx, SuggestsAChainThatMendsTheProblems) {
  const std::string_view text = R"(<ir_version: 8, opset_import: ["" : 17, "com.microsoft" : 1]>
    g (float[2,4] x) => (float[2,4] y) { y = com.microsoft.QuickGelu(x) })";
  const std::string chain = "lower_operators(op=QuickGelu), convert_onnx_to_mpsx";
  EXPECT_THAT(ToMpsx(text), Warns("would leave none of the 1 problem: " + chain));
  EXPECT_EQ(RunPass(chain, text, kDialect).status, absl::OkStatus());
}

TEST(ConvertOnnxToMpsx, HalvesAndSaturates) {
  onnx::ModelProto model =
      ParseModel("g (float[n, 3] x, int64[1] i) => (float[n, 3] y) { y = Add(x, w) }");
  *model.mutable_graph()->add_initializer() =
      FloatTensor("w", {0.1F, -1e9F, std::numeric_limits<float>::infinity()});
  EXPECT_THAT(RunPass("convert_onnx_to_mpsx(half)", model, kDialect),
              Fails(Reason::kCannotConvert, "would clamp"));
  EXPECT_THAT(RunPass("convert_onnx_to_mpsx(half, strict=false)", model, kDialect),
              AllOf(Warns("\"w\" reaches 1e+09"), Gives(R"(
    g (float16[n, 3] x, int64[1] i) => (float16[n, 3] y) <float16[3] w = {11878, 64511, 31744}> { y = Add(x, w) })")));
}

TEST(ConvertOnnxToMpsx, WritesRawDataOnly) {
  const onnx::GraphProto graph = ToMpsx(R"(g (float[2] x) => (float[1,2] y) <float[2] w = {1, 2}> {
    s = Constant <value_ints = [1, 2]> ()
    m = Mul(x, w)
    y = Reshape(m, s) })")
                                     .model.graph();
  EXPECT_EQ(graph.initializer(0).raw_data(), BytesOf<float>({1, 2}));
  EXPECT_THAT(graph.initializer(0).float_data(), IsEmpty());
  EXPECT_EQ(graph.node(0).attribute(0).t().raw_data(), BytesOf<int64_t>({1, 2}));
}

TEST(ConvertOnnxToMpsx, PassesMpsxThroughWithANotice) {
  EXPECT_THAT(ToMpsx(R"(<ir_version: 8, opset_import: ["" : 17], producer_name: "MPSX">
    g (float[1] x) => (float[1] y) <float[1] w = {1}> { y = Add(x, w) })",
                     "half"),
              AllOf(IsUnchanged(), Warns("MPSX already")));
}

TEST(ConvertOnnxToMpsx, ListsWhatTheRuntimeWouldRejectOrMisread) {
  const auto graph = [](std::string_view nodes) {
    return absl::StrCat(R"(g (float[1,4,4,4] x, int64[4] dynamic) => (float[1,4,4,4] x)
      <float[4,4,1,1] w = {1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1}, float f = {0.5}, float[4] twice = {1, 1, 2, 2},
       int64[4] sizes = {1, 4, 8, 8}, int64[1] zero = {0}, int64[1] last = {-1}, int64[8] pads = {0,0,1,1,0,0,1,1}> {)",
                        nodes, "}");
  };
  const std::vector<std::pair<const char*, const char*>> problems = {
      {"y = Erf(x)", "rejects Erf node \"n\": it does not have this operator"},
      {R"(y = Conv <auto_pad = "SAME_UPPER"> (x, w))", "auto_pad"},
      {"y = Clip(x, f)", "both bounds"},
      {"y, z = Split <axis = 1> (x)", "no split attribute"},
      {"y = Expand(x, dynamic)", "not constant"},
      {"y = ReduceMean(x)", "no constant axes"},
      {"y = Shape <start = 1> (x)", "start or end"},
      {"y = LeakyRelu(x)", "no alpha"},
      {"y = Transpose(x)", "no perm"},
      {"y = Dropout(x, f)", "as in training"},
      {R"(y = Resize(x, "", "", sizes))", "misreads Resize node \"n\": it takes sizes for scales"},
      {R"(y = Resize <mode = "cubic"> (x, "", twice))", "cubic"},
      {R"(y = Resize <mode = "linear", coordinate_transformation_mode = "align_corners"> (x, "", twice))",
       "coordinate mode"},
      {R"(y = Pad <mode = "edge"> (x, pads))", "every mode but reflect"},
      {"y = MaxPool <kernel_shape = [3, 3], ceil_mode = 1> (x)", "ceil_mode"},
      {"y = Slice(x, zero, last, last)", "negative axes"},
      {"y = Gather <axis = 1> (x, zero)", "size 1"},
      {"y = ReduceL2 <axes = [1]> (x)", "squar"},
      {"y = Cast <to = 7> (x)", "not truncated"}};
  for (const auto& [node, problem] : problems) {
    EXPECT_THAT(ToMpsx(graph(absl::StrCat("[n] ", node))),
                AllOf(Counts("problems", 1), Warns(problem)));
  }
  EXPECT_THAT(ToMpsx(graph("y = Erf(x)  z = Sin(x)"), ""),
              Fails(Reason::kCannotConvert, "2 problems"));
  EXPECT_THAT(
      ToMpsx(graph(R"(a = Conv(x, w)  b = Clip(a, f, f)  c = Pad <mode = "reflect"> (b, pads)
    d = Resize <coordinate_transformation_mode = "asymmetric", nearest_mode = "floor"> (c, "", twice)
    e = Resize <mode = "linear"> (d, "", twice))"))
          .warnings,
      IsEmpty());
}

TEST_F(JobTest, MpsxComesLastAfterTheCheckAndIsOneFile) {
  onnx::ModelProto model = MatMulChain(1, 32);
  sandbox_.Write("in/w", MakeExternal(*model.mutable_graph()->mutable_initializer(0), "w"));
  EXPECT_THAT(Convert(model, {"convert_onnx_to_mpsx, check"}),
              Fails(Reason::kBadUsage, "no pass can follow"));
  EXPECT_THAT(Convert(model, {"convert_onnx_to_mpsx", v1::EXTERNAL_DATA_ALWAYS}),
              Fails(Reason::kBadUsage, "one file"));
  model.mutable_graph()->mutable_node(0)->add_attribute()->set_name("bogus");
  EXPECT_THAT(Must(Convert(model, {"convert_onnx_to_mpsx"})).warnings(),
              Contains(HasSubstr("fails ONNX's full check")));
  EXPECT_THAT(sandbox_.List("out"), ElementsAre("model.onnx"));
}

}  // namespace
}  // namespace onnxmill
