#include "tests/support/pass_harness.h"

namespace onnxmill {
namespace {

constexpr Checks kOtherSizes = {.same_outputs = false};

TEST(FixShapes, WorksOutOutputsThroughShapeArithmeticAndBranches) {
  EXPECT_THAT(RunPass("fix_shapes(dim=n:2, input= x:0 : ? X 2 )", R"(
    g (bool c, float[n, m] "x:0") => (float[total] y) <int64[1] flat = {-1}> {
      y = If(c) <then_branch = a () => (float[k] t) { t = Reshape("x:0", flat) },
                 else_branch = b () => (float[?] e) { u = Neg("x:0")  e = Reshape(u, flat) }>
    })",
                      {.idempotent = false}),
              Gives(R"(
    g (bool c, float[2, 2] "x:0") => (float[4] y) <int64[1] flat = {-1}> {
      y = If(c) <then_branch = a () => (float[4] t) { t = Reshape("x:0", flat) },
                 else_branch = b () => (float[4] e) { u = Neg("x:0")  e = Reshape(u, flat) }>
    })"));
}

TEST(FixShapes, TrustsNoRecordedSizeAfterAResize) {
  EXPECT_THAT(RunPass("fix_shapes(input=x:3x4)", R"(
    g (float[1, 4] x) => (float[1, 4] y, float[1, 4] u) <float[1, 4] t> { t = Neg(x)  y = Abs(t)  u = Unheard(x) })",
                      {.valid = false, .same_outputs = false}),
              Gives(R"(
    g (float[3, 4] x) => (float[3, 4] y, float[?, ?] u) <float[3, 4] t> { t = Neg(x)  y = Abs(t)  u = Unheard(x) })"));
}

TEST(FixShapes, CarriesASymbolAcrossAnUnknownOperator) {
  EXPECT_THAT(RunPass("fix_shapes(dim=n:5)", R"(
    g (float[n, 4] x) => (float[4, ?] y) <float[n, 4] u> { u = Unheard(x)  y = Transpose(u) })",
                      {.valid = false, .same_outputs = false, .idempotent = false}),
              Gives(R"(
    g (float[5, 4] x) => (float[4, 5] y) <float[5, 4] u> { u = Unheard(x)  y = Transpose(u) })"));
}

TEST(FixShapes, LeavesOpenWhatDependsOnTheData) {
  EXPECT_THAT(
      RunPass("fix_shapes(input=x:2)", "g (float[n] x) => (int64[1, found] y) { y = NonZero(x) }"),
      Gives("g (float[2] x) => (int64[1, found] y) { y = NonZero(x) }"));
}

TEST(FixShapes, MakesNoSizeOfAnInaccurateSymbol) {
  EXPECT_THAT(
      RunPass("fix_shapes(input=x:2)",
              "g (float[n] x) => (int64[2] y) <int64[1, n] k> { k = NonZero(x)  y = Shape(k) }"),
      Gives("g (float[2] x) => (int64[2] y) <int64[1, ?] k> { k = NonZero(x)  y = Shape(k) }"));
}

TEST(FixShapes, OnlyWarnsOfAFaultThatTheOldSizesHadToo) {
  EXPECT_THAT(RunPass("fix_shapes(input=x:2)",
                      "g (float[n] x, float[2, 3] m) => (float[n] y, float[2, 3] z) { y = Neg(x)  "
                      "z = MatMul(m, m) }",
                      {.valid = false, .same_outputs = false}),
              AllOf(Counts("shapes_updated", 1), Warns("the input fails")));
}

TEST(FixShapes, RefusesASizeThatADefaultContradicts) {
  EXPECT_THAT(
      RunPass("fix_shapes(dim=n:3)",
              "g (float[n] x, float[n] w) => (float[n] y) <float[2] w = {1, 2}> { y = Add(x, w) }"),
      Fails(Reason::kCannotConvert, "default of the input \"w\""));
}

TEST(FixShapes, NamesTheNodeWhoseConstantContradictsTheSizes) {
  const auto fix = [](std::string_view constants, std::string_view nodes) {
    return RunPass(
        "fix_shapes(input=x:3x2x2)",
        absl::StrCat(
            R"(<ir_version: 8, opset_import: ["" : 17, "local" : 1]> g (bool c, float[n, k, w] x) => (float[?, ?, ?] y) <)",
            constants, "> {", nodes,
            R"(} <domain: "local", opset_import: ["" : 17]> F (v, s) => (r) { [inner] r = Reshape(v, s) })"),
        kOtherSizes);
  };
  const auto refuses = [](const char* text) { return Fails(Reason::kCannotConvert, text); };
  const char* one = "int64[3] s = {1, 2, 2}";
  EXPECT_THAT(fix(one, "[flat] y = Reshape(x, s)"),
              refuses("\"flat\": it cannot reshape [3,2,2] to [1,2,2]"));
  EXPECT_THAT(fix(one, "same = Identity(s)  y = Reshape(x, same)"), refuses("cannot reshape"));
  EXPECT_THAT(fix(one, "y = MaxPool <kernel_shape = [1], strides = [2], ceil_mode = 1> (x)"),
              refuses("ceil_mode"));
  EXPECT_THAT(fix("float[3] k3 = {1, 2, 3}", "y = LayerNormalization(x, k3)"),
              refuses("2 features"));
  EXPECT_THAT(fix(one, "y = local.F(x, s)"), refuses("inner"));
  EXPECT_THAT(fix(one,
                  "y = If(c) <then_branch = a () => (t) { t = Reshape(x, s) }, else_branch = b () "
                  "=> (e) { e = Neg(x) }>"),
              refuses("the Reshape node that makes \"t\""));
  EXPECT_THAT(fix(one, R"(y = Resize(x, "", "", s))"), refuses("3 samples"));
  EXPECT_THAT(fix("float[1, 3, 1] f = {1, 2, 3}", "y = Conv(x, f)"), refuses("2 channels"));
  EXPECT_THAT(fix("float[1, 2, 3] f = {1, 2, 3, 4, 5, 6}", "y = Conv(x, f)"),
              refuses("smaller than its kernel"));
  EXPECT_THAT(fix("int64[1] i = {3}", "y = Gather(x, i)"), refuses("index 3 of 3"));
  EXPECT_THAT(fix("float[3] b = {1, 2, 3}", "[shift] y = Add(x, b)"), refuses("shift"));
}

TEST(FixShapes, SaysWhatIsWrongWithTheRequest) {
  constexpr std::string_view kModel =
      "g (float[n, 3] a, float[n, 3] b) => (float[n, 3] y) { y = Add(a, b) }";
  EXPECT_THAT(RunPass("fix_shapes(input=A:1x3)", kModel),
              Fails(Reason::kCannotConvert, R"(It has: "a", "b".)"));
  EXPECT_THAT(RunPass("fix_shapes(dim=batch:1)", kModel),
              Fails(Reason::kCannotConvert, R"(It has: "n".)"));
  EXPECT_THAT(RunPass("fix_shapes(input=a:1x3x2)", kModel),
              Fails(Reason::kCannotConvert, "of rank 2, but the new shape has rank 3"));
  EXPECT_THAT(RunPass("fix_shapes(input=a:1x3, input=b:2x3)", kModel),
              Fails(Reason::kCannotConvert, "both 1 and 2"));
  EXPECT_THAT(RunPass("fix_shapes(input=1x3)", kModel),
              Fails(Reason::kBadOption, "not of the form"));
  EXPECT_THAT(RunPass("fix_shapes", kModel), Fails(Reason::kBadOption, "give input="));
}

}  // namespace
}  // namespace onnxmill
