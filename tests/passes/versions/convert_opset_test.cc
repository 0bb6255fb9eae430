#include "onnx/defs/schema.h"
#include "passes/versions/opset_rules.h"
#include "tests/support/pass_harness.h"

namespace onnxmill {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;

std::string At(int opset, std::string_view graph, int ir = 8) {
  return absl::StrCat("<ir_version: ", ir, R"(, opset_import: ["" : )", opset, "]> g ", graph);
}

std::string To(int opset) { return absl::StrCat("convert_opset(version=", opset, ")"); }

struct Case {
  const char* name;
  int opset;
  std::vector<int> targets;
  const char* graph;
};

// Each runs in ONNX Runtime before and after, to every target and back.
const std::vector<Case> kCases = {
    {"Upsample",
     7,
     {9, 10, 21},
     R"((float[1,1,3,3] x) => (float[1,1,6,4] y) { y = Upsample <mode = "linear", scales = [1.0, 1.0, 2.0, 1.5]> (x) })"},
    {"UpsampleNearest",
     9,
     {7, 13},
     "(float[1,1,3,3] x) => (float[1,1,7,4] y) <float[4] s = {1, 1, 2.5, 1.5}> { y = Upsample(x, "
     "s) }"},
    {"ResizeLinear",
     10,
     {11, 19},
     R"((float[1,1,5,5] x) => (float[1,1,3,8] y) <float[4] s = {1, 1, 0.6, 1.7}> { y = Resize <mode = "linear"> (x, s) })"},
    {"ResizeShrinks",
     10,
     {13},
     "(float[1,1,7,7] x) => (float[1,1,4,2] y) <float[4] s = {1, 1, 0.6, 0.4}> { y = Resize(x, s) "
     "}"},
    {"ResizeSizes",
     13,
     {11, 18},
     R"((float[1,1,3,3] x) => (float[1,1,4,5] y) <int64[4] s = {1, 1, 4, 5}> { y = Resize(x, "", "", s) })"},
    {"Hardmax", 12, {13}, "(float[2,3,4] x) => (float[2,3,4] y) { y = Hardmax(x) }"},
    {"SoftmaxOld",
     9,
     {13},
     "(float[n,3,4] x) => (float[n,3,4] y, float[n,3,4] z) { y = Softmax(x)  z = LogSoftmax <axis "
     "= 2> (x) }"},
    {"SoftmaxNew",
     13,
     {12, 7},
     "(float[2,3,4] x) => (float[2,3,4] y, float[2,3,4] z) { y = Softmax <axis = -2> (x)  z = "
     "Softmax(x) }"},
    {"ClipAndPad",
     10,
     {11, 21},
     "(float[2,2] x) => (float[3,3] y) { c = Clip <min = -0.5> (x)  y = Pad <pads = [1, 0, 0, 1], "
     "value = 1.5> (c) }"},
    {"ClipAndPadInFloat16",
     10,
     {11},
     "(float16[2,2] x) => (float16[3,3] y) { c = Clip <min = -0.5, max = 0.25> (x)  y = Pad <pads "
     "= [1, 0, 0, 1], value = 1.5> (c) }"},
    {"SliceAndTopK",
     9,
     {10, 17},
     "(float[4,4] x) => (float[4,2] v, int64[4,2] i) { s = Slice <starts = [1], ends = [9], axes = "
     "[1]> (x)  v, i = TopK <k = 2> (s) }"},
    {"NegativeAxes", 18, {10, 7}, R"((float[2,3,4] x) => (float[1,2,2,1] y, int64[2,1,4] m) {
        last = Constant <value_ints = [-1]> ()  ends = Constant <value_ints = [-1, 0]> ()  one = Constant <value_ints = [1]> ()
        nine = Constant <value_ints = [9]> ()
        r = ReduceMean <keepdims = 0> (x, last)  s = Slice(r, one, nine, last)  y = Unsqueeze(s, ends)  m = ArgMax <axis = -2> (x) })"},
    {"Reductions",
     12,
     {13, 18},
     "(float[2,1,3] x) => (float[2,1] s, float[1,1,1] m) { q = Squeeze <axes = [1]> (x)  s = "
     "ReduceSum <axes = [1]> (q)  m = ReduceMax(x) }"},
    {"EvenSplit",
     11,
     {18},
     "(float[4] x) => (float[2] a, float[2] b, float[1] c, float[3] d) { a, b = Split(x)  c, d = "
     "Split <split = [1, 3]> (x) }"},
    {"UnevenSplit",
     18,
     {11},
     "(float[7] x) => (float[3] a, float[3] b, float[1] c) { a, b, c = Split <num_outputs = 3> (x) "
     "}"},
    {"Dropout",
     7,
     {10, 13},
     "(float[4] x) => (float[4] y) { y, unused = Dropout <ratio = 0.3> (x) }"},
    {"GemmWithoutBias",
     13,
     {9},
     "(float[2,3] a, float[3,2] b) => (float[2,2] y) { y = Gemm <alpha = 2.0> (a, b) }"},
    {"Scatter",
     9,
     {13},
     "(float[3] x, float[1] u) => (float[3] y) <int64[1] i = {1}> { y = Scatter(x, i, u) }"},
    {"BatchNormalization",
     7,
     {15},
     "(float[1,1,2] x) => (float[1,1,2] y) <float[1] k = {2}> { y = BatchNormalization <spatial = "
     "1> (x, k, k, k, k) }"},
    {"RoiAlign",
     10,
     {16},
     "(float[1,1,6,6] x) => (float[1,1,1,1] y) <float[1,4] r = {1, 1, 4, 3}, int64[1] b = {0}> { y "
     "= RoiAlign(x, r, b) }"},
    {"GridSample",
     16,
     {20},
     R"((float[1,1,4,4] x, float[1,2,2,2] at) => (float[1,1,2,2] y) { y = GridSample <mode = "bicubic"> (x, at) })"},
    {"PoolsThatEndEvenly",
     17,
     {22},
     "(float[1,1,7] x) => (float[1,1,3] y) { y = AveragePool <kernel_shape = [3], strides = [2], "
     "ceil_mode = 1, count_include_pad = 1> (x) }"},
    {"Dft", 17, {20}, "(float[1,4,2,1] x) => (float[1,4,2,2] y) { y = DFT(x) }"},
    {"DftNew", 20, {17}, "(float[1,4,2,1] x) => (float[1,4,2,2] y) { y = DFT(x) }"},
    {"ShapeRange", 15, {13}, "(float[2,3,4] x) => (int64[2] y) { y = Shape <start = -2> (x) }"},
    {"Quantize",
     21,
     {10},
     "(float[4] x) => (float[4] y) <float s = {0.01}> { q = QuantizeLinear <axis = 0, saturate = "
     "1> (x, s)  y = DequantizeLinear(q, s) }"},
    {"AllowZero",
     14,
     {13},
     "(float[4] x) => (float[2,2] y) <int64[2] s = {2, 2}> { y = Reshape <allowzero = 1> (x, s) }"},
    {"LayerNormalization",
     17,
     {13, 9},
     "(float[2,3,4] x, float[3,4] s, float[3,4] b) => (float[2,3,4] y) { y = LayerNormalization "
     "<axis = -2, epsilon = 0.01> (x, s, b) }"},
    {"Activations",
     20,
     {11},
     R"((float[8] x) => (float[8] a, float[8] b, float[8] c, float[8] d) { a = Gelu(x)  b = Gelu <approximate = "tanh"> (x)  c = Mish(x)  d = HardSwish(x) })"},
    {"Comparisons",
     16,
     {11},
     "(float[8] a, int64[8] i) => (bool[8] p, bool[8] q) { b = CastLike(i, a)  p = "
     "GreaterOrEqual(a, b)  q = LessOrEqual(b, b) }"},
    {"DynamicSplit",
     18,
     {17, 11},
     "(float[2,n] x) => (float[2,?] a, float[2,?] b) { l = Concat <axis = 1> (x, x, x, x)  a, b, c "
     "= Split <num_outputs = 3, axis = -1> (l) }"},
    {"Trilu",
     14,
     {13, 11},
     R"((float[2,n,5] x, bool[4,3] m) => (float[2,n,5] y, bool[4,3] z) <int64 k = {-1}> { y = Trilu(x)  z = Trilu <upper = 0> (m, k) })"},
    {"GroupNormalization",
     21,
     {20, 13},
     "(float[n,4,3] x, float[4] s, float[4] b) => (float[n,4,3] y) { y = GroupNormalization "
     "<num_groups = 2> (x, s, b) }"},
    {"RmsNormalization",
     23,
     {21, 13},
     "(float[n,3,4] x, float[4] s) => (float[n,3,4] y) { y = RMSNormalization(x, s) }"},
    {"LayerNormalizationInFloat64",
     17,
     {13},
     "(double[n,4] x, double[4] s) => (double[n,4] y) { y = LayerNormalization(x, s) }"},
    {"LayerNormalizationWithItsMean",
     17,
     {16},
     "(float[n,4] x, float[4] s) => (float[n,4] y, float[n,1] m) { y, m = LayerNormalization(x, s) "
     "}"},
    {"Attention",
     23,
     {21, 17},
     "(float[1,2,n,4] q, float[1,2,n,4] k) => (float[1,2,n,4] y) { a = Attention <is_causal = 1> "
     "(q, k, k)  y = Attention(a, k, k) }"},
    {"Celu", 12, {11}, "(float[9] x) => (float[9] y) { y = Celu <alpha = 0.5> (x) }"},
    {"TensorFlowsNearest",
     11,
     {13},
     R"((float[5] x) => (float[8] y, float[8] z) <float[0] r = {}, float[1] s = {1.75}> {
        y = Resize <nearest_mode = "floor", coordinate_transformation_mode = "tf_half_pixel_for_nn"> (x, r, s)
        z = Resize <coordinate_transformation_mode = "tf_half_pixel_for_nn"> (x, r, s) })"},
    {"Branches", 13, {9, 21}, R"((bool c, float[1,2] x) => (float[2] y) <int64[1] axes = {0}> {
        y = If(c) <then_branch = a () => (float[2] t) { t = Squeeze(x, axes) },
                   else_branch = b () => (float[2] e) { e = ReduceSum <keepdims = 0> (x, axes) }> })"},
};

class RoundTripTest : public ::testing::TestWithParam<size_t> {};
INSTANTIATE_TEST_SUITE_P(ConvertOpset, RoundTripTest, ::testing::Range<size_t>(0, kCases.size()),
                         [](const auto& index) { return kCases[index.param].name; });

TEST_P(RoundTripTest, ComputesTheSame) {
  const Case& test = kCases[GetParam()];
  for (const int target : test.targets) {
    SCOPED_TRACE(To(target));
    const PassRun there = RunPass(To(target), At(test.opset, test.graph, 10), {.tolerance = 1e-5});
    ASSERT_EQ(there.status, absl::OkStatus());
    EXPECT_EQ(there.model.opset_import(0).version(), target);
    EXPECT_EQ(RunPass(To(test.opset), there.model, {.tolerance = 1e-5}).status, absl::OkStatus());
  }
}

TEST(ConvertOpset, WritesOutWhatWasWithdrawn) {
  for (const char* node :
       {"ImageScaler <scale = 2.0, bias = [1.0, -1.0]> (x)", "Affine <alpha = 2.0, beta = 0.5> (x)",
        "Scale <scale = 3.0> (x)", "ScaledTanh <alpha = 2.0, beta = 0.5> (x)",
        "ParametricSoftplus <alpha = 2.0, beta = 0.5> (x)", "Crop <border = [1, 0, 0, 2]> (x)",
        "Crop <border = [1, 2, 0, 0], scale = [1, 2]> (x)", "DynamicSlice(x, from, to)",
        "MeanVarianceNormalization <across_channels = 1> (x)",
        "MeanVarianceNormalization <normalize_variance = 0> (x)",
        "BatchNormalization <spatial = 0> (x, k, k, k, k)"}) {
    const std::string graph = absl::StrCat(
        "(float[2,2,4,3] x, float[2,4,3] v) => (float[?,?,?,?] y) <int64[1] from = {1}, int64[1] "
        "to = {2}> { k = Exp(v)  y = ",
        node, "}");
    EXPECT_THAT(RunPass(To(13), At(8, graph), {.tolerance = 1e-5}), Counts("opset_changed", 1))
        << node;
  }
}

TEST(ConvertOpset, GivesTheRuntimesOwnLayerNormalizationOneType) {
  EXPECT_THAT(
      OpTypes(
          RunPass(
              To(17),
              At(13,
                 "(float16[2,4] x, float[4] s) => (float[2,4] y) { y = LayerNormalization(x, s) }"),
              {.same_outputs = false})
              .model.graph()),
      ElementsAre("Cast", "LayerNormalization"));
}

TEST(ConvertOpset, DoesNotBelieveAStaleRank) {
  EXPECT_THAT(RunPass(To(21),
                      At(11,
                         "(float[2,3,4] x) => (float[2,3,4] y) <float[2,12] t> { t = Tanh(x)  y = "
                         "Softmax(t) }"),
                      {.tolerance = 1e-6}),
              Warns("stale"));
}

TEST(ConvertOpset, ResizesInTwoStepsWhereOneAxisGrowsAndAnotherShrinks) {
  EXPECT_THAT(OpTypes(RunPass(To(13), At(10, R"(
    (float[1,1,7,3] x) => (float[1,1,4,7] y) <float[4] s = {1, 1, 0.6, 2.5}> { y = Resize(x, s) })"))
                          .model.graph()),
              ElementsAre("Min", "Resize", "Max", "Resize"));
}

TEST(ConvertOpset, AlignsTheBroadcastsOfOpset6) {
  EXPECT_THAT(RunPass(To(7), At(6, R"((float[2,3,4] x, float[3] b) => (float[2,3,4] y) {
    s = Add <broadcast = 1, axis = 1> (x, b)
    y = PRelu(s, b) })"),
                      {.same_outputs = false}),
              Gives(R"(g (float[2,3,4] x, float[3] b) => (float[2,3,4] y) {
    s_unsqueeze = Unsqueeze <axes = [1]> (b)
    s = Add(x, s_unsqueeze)
    y_unsqueeze = Unsqueeze <axes = [1]> (b)
    y = PRelu(s, y_unsqueeze) })"));
}

TEST(ConvertOpset, SpreadsAGroupsScaleOverItsChannels) {
  EXPECT_THAT(
      RunPass(To(21), At(18, R"((float[1,4,3] x, float[2] s, float[2] b) => (float[1,4,3] y) {
    y = GroupNormalization <num_groups = 2> (x, s, b) })"),
              {.same_outputs = false}),
      Gives(R"(
    g (float[1,4,3] x, float[2] s, float[2] b) => (float[1,4,3] y) <int64[4] y_groups = {0, 0, 1, 1}> {
      y_gather = Gather(s, y_groups)
      y_gather_1 = Gather(b, y_groups)
      y = GroupNormalization <num_groups = 2> (x, y_gather, y_gather_1) })"));
}

TEST(ConvertOpset, RaisesTheIrVersionAsFarAsNeededAndKeepsWeightsConstant) {
  const std::string old = At(8,
                             "(float[1] x, float[1] w = {2}) => (float[3] y) { m = Mul(x, w)  y = "
                             "Pad <pads = [1, 1]> (m) }",
                             3);
  const PassRun run = RunPass(To(11), old);
  EXPECT_EQ(run.model.ir_version(), 6);
  EXPECT_THAT(Names(run.model.graph().input()), ElementsAre("x"));
  EXPECT_EQ(RunPass(To(21), old).model.ir_version(), 10);
  EXPECT_EQ(RunPass(To(7), old).model.ir_version(), 3);
}

TEST(ConvertOpset, ChangesNothingButTheImportWhereNoNodeHasTo) {
  onnx::ModelProto model = ParseModel(R"(
    <ir_version: 10, opset_import: ["custom" : 3, "ai.onnx" : 17], metadata_props: ["k" : "v"]>
    g (float[1] x) => (float[1] y) <float[1] w = {1}> { u = custom.Op(x)  v = SimplifiedLayerNormalization(u, w)  y = Neg(v) })");
  model.mutable_graph()->mutable_node(2)->add_metadata_props()->set_key("k");
  model.mutable_graph()->mutable_initializer(0)->set_doc_string("doc");
  model.mutable_graph()->add_quantization_annotation()->set_tensor_name("y");
  model.mutable_unknown_fields()->AddVarint(77, 1);
  const PassRun run = RunPass(To(21), model, {.valid = false, .same_outputs = false});
  model.mutable_opset_import(1)->set_version(21);
  EXPECT_EQ(run.model.SerializeAsString(), model.SerializeAsString());
}

TEST(ConvertOpset, OnlyWarnsOfAFaultThatTheInputHad) {
  EXPECT_THAT(RunPass(To(21), "g (float[1] x, int64[1] n) => (float[1] y) { y = Add(x, n) }",
                      {.valid = false, .same_outputs = false}),
              ::testing::AllOf(Counts("opset_changed", 1), Warns("the input fails")));
}

TEST(ConvertOpset, PassesAModelWithoutTheDefaultDomainThrough) {
  EXPECT_THAT(RunPass(To(21), R"(<ir_version: 8, opset_import: ["ai.onnx.ml" : 1]>
    g (float[1,2] x) => (float[1,2] y) { y = ai.onnx.ml.Binarizer(x) })"),
              IsUnchanged());
}

TEST(ConvertOpset, KeepsFunctionsUnlessTheirConversionDependsOnTheCaller) {
  const auto model = [](std::string_view axes) {
    return absl::StrCat(R"(<ir_version: 8, opset_import: ["" : 17, "local" : 1]>
      g (float[2,3] x) => (float[2,1] y) { y = local.F <along = [1]> (x) }
      <domain: "local", opset_import: ["" : 17]> F <along> (v) => (r) { r = ReduceMean <)",
                        axes, "> (v) }");
  };
  EXPECT_EQ(RunPass(To(18), model("axes = [1]")).model.functions(0).opset_import(0).version(), 18);
  EXPECT_THAT(RunPass(To(18), model("axes: ints = @along")),
              AllOf(Counts("functions_inlined", 1), Warns("inlined")));
}

TEST(ConvertOpset, InlinesAFunctionWhoseCallOmitsAnInput) {
  EXPECT_THAT(RunPass(To(10), R"(<ir_version: 8, opset_import: ["" : 13, "local" : 1]>
    g (float[2,2] x) => (float[2,2] y) { y = local.F(x) }
    <domain: "local", opset_import: ["" : 13]> F (a, c) => (b) { b = Gemm(a, a, c) })"),
              Counts("functions_inlined", 1));
}

TEST(ConvertOpset, KeepsASoftmaxWorkingOnAnEmptyInput) {
  for (const int target : {13, 14}) {
    for (const char* dims : {"[2,3,m]", "[2,m,m]", "[m,3,m]"}) {
      const std::string text =
          At(11, absl::StrCat("(float", dims, " x) => (float", dims, " y) { y = Softmax(x) }"));
      for (const int64_t size : {0, 2}) {
        EXPECT_TRUE(RunPass(To(target), text, {.tolerance = 1e-6, .dynamic_size = size}).changed)
            << dims;
      }
    }
  }
}

TEST(ConvertOpset, RefusesWhatTheTargetCannotExpressAndNamesTheNode) {
  const std::vector<std::tuple<int, int, const char*, const char*>> refusals = {
      {13, 12, "(float[2] x, int64[1] a) => (float[1] y) { [n] y = ReduceSum(x, a) }",
       "axes must be a constant"},
      {13, 12, "(float[2] x, int64[1] a = {0}) => (float[1] y) { [n] y = ReduceSum(x, a) }",
       "axes must be a constant"},
      {13, 12, "(float[2] x) => (float[2] y) { [n] y = ReduceSum <noop_with_empty_axes = 1> (x) }",
       "noop_with_empty_axes"},
      {12, 11, "(float[2] x) => (int64[1] y) { [n] y = ArgMax <select_last_index = 1> (x) }",
       "select_last_index"},
      {13, 10, R"((float[2] x) => (float[4] y) <float[1] s = {2}> { [n] y = Resize(x, "", s) })",
       "does not sample"},
      {13, 12,
       "(int8[2] x) => (float[2] y) <float[2] s = {1, 2}> { [n] y = DequantizeLinear <axis = 0> "
       "(x, s) }",
       "each channel"},
      {19, 18,
       R"((float[2] x) => (float[4] y) <int64[2] p = {1, 1}> { [n] y = Pad <mode = "wrap"> (x, p) })",
       "wrap"},
      {18, 17, "(int32[2] x) => (int32[2] y) { [n] y = BitwiseNot(x) }", "operator is new"},
      {9, 10, "(float[2] x) => (float[2] y, float[2] m) { [n] y, m = Dropout(x) }",
       "output 1 is used"},
      {17, 20, "(float[2] x) => (float[2] y) { [n] y = Gelu(x) }", "may differ"},
      {22, 21,
       "(float[1,1,5] x) => (float[1,1,3] y) { [n] y = MaxPool <kernel_shape = [2], strides = [2], "
       "pads = [1, 1], ceil_mode = 1> (x) }",
       "one more window"},
      {11, 13, R"((float[2] x) => (float[4] y) <float[0] r = {}, float[1] s = {2}> {
          [n] y = Resize <mode = "linear", coordinate_transformation_mode = "tf_half_pixel_for_nn"> (x, r, s) })",
       "no longer exists"},
      {11, 10,
       "(bool c, float[1] x, float[k] z) => (float[?] y) { [n] y = If(c) <then_branch = a () => "
       "(t) { t = Neg(x) }, else_branch = b () => (e) { e = Neg(z) }> }",
       "different shapes"},
      {8, 7, "(float[2] x, float[1] b) => (float[2] y) { [n] y = Max(x, b) }", "may broadcast"}};
  for (const auto& [from, to, graph, cause] : refusals) {
    EXPECT_THAT(
        RunPass(To(to), At(from, graph)),
        AllOf(Fails(Reason::kCannotConvert, cause), Fails(Reason::kCannotConvert, "node \"n\"")));
  }
  EXPECT_THAT(RunPass(To(13), At(14, "(int8[2] x) => (int8[2] y) { [adder] y = Add(x, x) }")),
              Fails(Reason::kCannotConvert, "adder"));
  for (const int unreachable : {6, 28}) {
    EXPECT_THAT(RunPass(To(unreachable), At(17, "(float[2] x) => (float[2] x) {}")),
                Fails(Reason::kCannotConvert, "cannot be reached"));
  }
}

// Whether a node that is valid under `older` may be invalid, or mean something else, under `newer`.
bool BreaksOldNodes(const onnx::OpSchema& older, const onnx::OpSchema& newer) {
  for (const auto& [name, attribute] : older.attributes()) {
    const auto kept = newer.attributes().find(name);
    if (name == "consumed_inputs") continue;
    if (kept == newer.attributes().end() || kept->second.type != attribute.type) return true;
    if (attribute.default_value.has_type() && attribute.default_value.SerializeAsString() !=
                                                  kept->second.default_value.SerializeAsString()) {
      return older.since_version() > 1 ||
             older.Name() != "GRU";  // Its first default was misspelled.
    }
  }
  return newer.min_input() > older.min_input() || newer.max_input() < older.max_input() ||
         newer.max_output() < older.max_output() || newer.Deprecated() != older.Deprecated();
}

// This fails when a new libonnx brings a change that nobody has looked at.
TEST(ConvertOpset, HasARuleForEverySchemaChangeThatBreaksOldNodes) {
  int breaking = 0;
  for (const onnx::OpSchema& newer : onnx::OpSchemaRegistry::get_all_schemas_with_history()) {
    const onnx::OpSchema* older =
        onnx::OpSchemaRegistry::Schema(newer.Name(), newer.since_version() - 1);
    if (!newer.domain().empty() || older == nullptr || !BreaksOldNodes(*older, newer)) continue;
    ++breaking;
    EXPECT_NE(FindOpsetRule(newer.Name(), newer.since_version(), Direction::kUp), nullptr)
        << newer.Name() << " " << newer.since_version();
  }
  EXPECT_GT(breaking, 50);
}

}  // namespace
}  // namespace onnxmill
