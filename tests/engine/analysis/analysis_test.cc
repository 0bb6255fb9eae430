#include "engine/analysis/analysis.h"

#include "gmock/gmock.h"
#include "tests/support/models.h"

namespace onnxmill {
namespace {

// What is known of the value "it", with ? for each size that is not a number.
std::string Known(std::string_view text, Hints hints = Hints::kTypes) {
  const Model model = ModelOf(text);
  ConstantReader reader;
  const Analysis analysis = Analysis::OfModel(model, reader, hints);
  onnx::TypeProto type = ToProto(analysis.Of(&ValueNamed(model, "it")));
  if (onnx::TensorShapeProto* shape = MutableShape(type)) {
    for (DeclaredDim& dim : *shape->mutable_dim()) dim.clear_dim_param();
  }
  return FormatType(type);
}

std::string WithDomains(std::string_view graph) {
  return absl::StrCat(R"(<ir_version: 9, opset_import: ["" : 17, "com.microsoft" : 1, "my" : 1]>)",
                      graph);
}

TEST(Analysis, BelievesOperatorsOverARecord) {
  for (const Hints hints : {Hints::kTypes, Hints::kShapes}) {
    EXPECT_EQ(
        Known("g (float[n,3,4] x) => (y) <int64[2,12] it> { it = Tanh(x)  y = Neg(it) }", hints),
        "float32[?,3,4]");
    EXPECT_EQ(Known("g (float[n,3] x) => (float[1,5] it) { it = Tanh(x) }", hints), "float32[?,3]");
  }
}

TEST(Analysis, TakesARecordAsAHintWhereNothingElseIsKnown) {
  const std::string text =
      WithDomains("g (float[2] x) => (it) <int64[2,5] u> { u = my.Op(x)  it = Neg(u) }");
  EXPECT_EQ(Known(text), "int64[?,?]");
  EXPECT_EQ(Known(text, Hints::kShapes), "int64[2,5]");
}

TEST(Analysis, SeesThroughOnnxRuntimesOperators) {
  EXPECT_EQ(Known(WithDomains(
                "g (float16[n,8] x) => (it) { a = com.microsoft.FastGelu(x)  it = Transpose(a) }")),
            "float16[8,?]");
  EXPECT_EQ(Known(WithDomains(R"(g (float[1,2,8] x) => (it) {
                    it = com.microsoft.MultiHeadAttention <num_heads = 2> (x, x, x) })")),
            "float32");
}

TEST(Analysis, LetsALaterNodeSettleAType) {
  EXPECT_EQ(
      Known(WithDomains(
          "g (float[2] x) => (y, z) { u = my.Op(x)  it = Neg(u)  y = Add(u, x)  z = Abs(it) }")),
      "float32");
}

TEST(Analysis, InfersEachCallWithItsOwnArgumentsAndAttributes) {
  const auto call = [](std::string_view nodes) {
    return Known(WithDomains(absl::StrCat("g (float[2,3] x, float[5] z) => (it) {", nodes, R"(}
      <domain: "my", opset_import: ["" : 17]>
      To <type: int = 7> (v) => (r) { t = Transpose(v)  r = Cast <to: int = @type> (t) }
      <domain: "my", opset_import: ["my" : 1]>
      Outer <wanted> (v) => (r) { r = my.To <type: int = @wanted> (v) })")));
  };
  EXPECT_EQ(call("a = my.To(z)  it = my.To <type = 10> (x)"), "float16[3,2]");
  EXPECT_EQ(call("it = my.To(z)  a = my.To <type = 10> (x)"), "int64[5]");
  EXPECT_EQ(call("it = my.Outer <wanted = 6> (x)"), "int32[3,2]");
  EXPECT_EQ(call("it = my.Outer(x)"), "int64[3,2]");
}

TEST(Analysis, GivesALoopsBodyItsTypesButNotTheSizesOfItsFirstTrip) {
  const auto loop = [](std::string_view carried, std::string_view scanned) {
    return Known(
        absl::StrCat("g (float[2] x, int64 n, bool c) => (y) { y, ", scanned,
                     " = Loop(n, c, x) <body = b (i, go, ", carried,
                     ") => (more, next, each) { more = Identity(go)  next = Concat <axis = 0> (",
                     carried, ", x)  each = Neg(x) }> }"));
  };
  EXPECT_EQ(loop("it", "all"), "float32");
  EXPECT_EQ(loop("state", "it"), "float32[?,2]");
}

TEST(Analysis, TakesTheRankOfWhatComesOutOfASequenceFromItsRecord) {
  EXPECT_EQ(Known(R"(g (float[4,2] x, int64 i) => (y) <float[1,2] it> {
                       s = SplitToSequence(x)  it = SequenceAt(s, i)  y = Neg(it) })"),
            "float32[?,?]");
}

TEST(Analysis, TakesADoubtedSizeAsAHint) {
  static constexpr std::string_view kText = R"(g (float[1,4,8] x, float[4,6,3] w) => (it) {
    it = ConvTranspose <auto_pad = "SAME_UPPER"> (x, w) })";
  EXPECT_EQ(Known(kText), "float32[?,?,?]");
  EXPECT_EQ(Known(kText, Hints::kShapes), "float32[1,6,8]");
}

TEST(Analysis, DoesNotTakeTheTensorsOfASequenceForEqual) {
  const Model model = ModelOf(R"(g (seq(float[n]) s) => (a, b) <int64 zero = {0}, int64 one = {1}> {
    a = SequenceAt(s, zero)  b = SequenceAt(s, one) })");
  ConstantReader reader;
  const Analysis analysis = Analysis::OfModel(model, reader, Hints::kShapes);
  const Facts& a = analysis.Of(&ValueNamed(model, "a"));
  EXPECT_EQ(a.rank(), 1);
  EXPECT_NE(a.dims, analysis.Of(&ValueNamed(model, "b")).dims);
}

TEST(Analysis, KnowsTheSizeOfARoundedUpPoolUnlessItsLastWindowIsInDispute) {
  const auto pool = [](int window) {
    return Known(absl::StrCat("g (float[1,1,12] x) => (it) { it = MaxPool <kernel_shape = [",
                              window, "], strides = [2], ceil_mode = 1> (x) }"));
  };
  EXPECT_EQ(pool(3), "float32[1,1,6]");
  EXPECT_EQ(pool(1), "float32[1,1,?]");
}

}  // namespace
}  // namespace onnxmill
