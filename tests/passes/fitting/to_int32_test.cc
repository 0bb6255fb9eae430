#include "absl/strings/str_join.h"
#include "tests/support/pass_harness.h"

namespace onnxmill {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Not;

constexpr std::string_view kLookup = R"(
  g (int64[2] ids) => (float[2] y) <float[3] table = {5, 6, 7}, int64 one = {1}> {
    next = Add(ids, one)  y = Gather(table, next) })";

TEST(ToInt32, KeepsTheInterfaceUnlessToldNotTo) {
  EXPECT_THAT(OpTypes(RunPass("to_int32", kLookup).model.graph()),
              ElementsAre("Cast", "Add", "Gather"));
  EXPECT_THAT(RunPass("to_int32(keep_io=false)", kLookup), Gives(R"(
    g (int32[2] ids) => (float[2] y) <float[3] table = {5, 6, 7}, int32 one = {1}> {
      next = Add(ids, one)  y = Gather(table, next) })"));
}

TEST(ToInt32, CastsOnlyWhereAnOperatorDemandsInt64) {
  const PassRun run = RunPass("to_int32", R"(
    g (float[n,4] x) => (float[?,?] y) <int64[2] times = {2, 1}, int64[2] over = {1, 2}, int64[1] flat = {-1}> {
      shape = Shape(x)  more = Mul(shape, times)  target = Div(more, over)
      line = Reshape(x, flat)  y = Reshape(line, target) })");
  EXPECT_THAT(OpTypes(run.model.graph()),
              ElementsAre("Shape", "Cast", "Mul", "Div", "Cast", "Reshape", "Reshape"));
}

TEST(ToInt32, ClampsTheBoundsOfASlice) {
  const PassRun run = RunPass("to_int32", R"(
    g (float[n] x) => (float[n] y)
    <int64[1] start = {9223372036854775807}, int64[1] end = {-9223372036854775807}, int64[1] axis = {0}, int64[1] step = {-1}> {
      y = Slice(x, start, end, axis, step) })");
  EXPECT_THAT(run, Counts("bounds_clamped", 2));
  EXPECT_THAT(run.warnings, ::testing::IsEmpty());
  EXPECT_THAT(GraphText(run.model), Not(HasSubstr("int64")));
}

TEST(ToInt32, AConstantThatDoesNotFitKeepsItsArithmetic) {
  const std::string_view text = R"(
    g (int64[4] x, int64[4] other) => (float[4] y, int64[4] z) <int64 prime = {6364136223}, int64 buckets = {1000}, int64 one = {1}> {
      z = Add(other, one)
      next = Add(x, one)  mixed = Mul(next, prime)  bucket = Mod(mixed, buckets)  y = Cast <to = 1> (bucket) })";
  EXPECT_THAT(RunPass("to_int32(assume_fit)", text),
              AllOf(Warns("int32 cannot hold \"prime\""), Counts("constants_too_large", 1),
                    Counts("nodes_converted", 1)));
}

TEST(ToInt32, WhatMeetsALargeConstantIsNotNarrowedOnItsWay) {
  for (
      const std::string_view nodes : {
          "a = Mul(x, factor)  b = Add(a, one)  y = Mod(b, prime)",
          R"(a = If(c) <then_branch = p () => (int64[4] u) { u = Mul(x, factor) },
                         else_branch = q () => (int64[4] v) { v = Neg(x) }>  y = Mod(a, prime))",
          R"(a = Mul(x, factor)  y = Loop(one, , a) <body = b (int64 i, bool d, int64[4] s) => (bool e, int64[4] t) {
                e = Identity(d)  t = Mod(s, prime) }>)",
      }) {
    EXPECT_THAT(RunPass("to_int32", absl::StrCat(R"(g (int64[4] x, bool c) => (int64[4] y)
      <int64 factor = {1103515245}, int64 one = {1}, int64 prime = {4294967311}> {)",
                                                 nodes, "}")),
                Warns("int32 cannot hold \"prime\""));
  }
}

TEST(ToInt32, FindsLargeConstantsThatAreNotStoredAsInt64) {
  for (const std::string_view node :
       {"Cast <to = 7> (real)", "Pow(two, forty)",
        "ai.onnx.ml.LabelEncoder <keys_int64s = [1], values_int64s = [5000000000]> (x)"}) {
    EXPECT_THAT(RunPass("to_int32",
                        absl::StrCat(R"(<ir_version: 8, opset_import: ["" : 17, "ai.onnx.ml" : 3]>
      g (int64[4] x) => (int64[4] y) <float real = {1e10}, int64 two = {2}, int64 forty = {40}> {
        large = )",
                                     node, "  y = Add(large, x) }")),
                Warns("int32 cannot hold \"large\""));
  }
}

TEST(ToInt32, FindsALargeProductOfLongerConstants) {
  const std::string table = absl::StrJoin(std::vector(500, 100'000), ", ");
  EXPECT_THAT(
      RunPass("to_int32", absl::StrCat("g (int64[500] x) => (int64[500] y) <int64[500] w = {",
                                       table, "}> { large = Mul(w, w)  y = Add(large, x) }")),
      Warns("int32 cannot hold \"large\""));
}

TEST(ToInt32, AFarEndStaysEmptyGoingBackwards) {
  EXPECT_THAT(RunPass("to_int32", R"(g (float[n] x) => (float[?] y)
    <int64[1] last = {-1}, int64[1] end = {10000000000}, int64[1] axis = {0}> { y = Slice(x, last, end, axis, last) })"),
              Counts("bounds_clamped", 1));
}

TEST(ToInt32, ReachesIntoLoopsAndFunctions) {
  const PassRun run =
      RunPass("to_int32(assume_fit)", R"(<ir_version: 8, opset_import: ["" : 17, "own" : 1]>
    g (int64[2] x) => (int64[2] y) <int64 turns = {3}, bool yes = {1}> {
      y = Loop(turns, yes, x) <body = b (int64 i, bool c, int64[2] s) => (bool d, int64[2] t) {
        d = Identity(c)  t = own.Step(s, i) }>
    }
    <domain: "own", opset_import: ["" : 17]> Step (p, n) => (q) { q = Add(p, n) })");
  EXPECT_THAT(GraphText(run.model), HasSubstr("int32[2] s"));
}

TEST(ToInt32, LeavesAModelWithoutIntegersAlone) {
  EXPECT_THAT(RunPass("to_int32", MatMulChain(1, 4)), IsUnchanged());
}

TEST(ToInt32, WhatInputsMayTakePastInt32StaysWideUnlessVouchedFor) {
  for (
      const char* graph :
      {"(int64[4] x) => (int64[4] y) <int64 k = {3}> { y = Add(x, k) }",
       "(int64[4] event_mask) => (int64[4] y) <int64[1] s = {4}> { y = Reshape(event_mask, s) }",
       "(float[4] x) => (int64[1] y) <int64 k = {1000000000}> { a = ArgMax(x)  y = Mul(a, k) }",
       "(int64[4] x) => (bool[4] y) <int64 k = {3}> { d = Sub(x, k)  y = Less(d, k) }",
       R"((float[4] x) => (float[4] y) <int64 k = {3}> {
               i = Cast <to = 7> (x)  m = Mod(i, k)  y = Cast <to = 1> (m) })",
       R"((int32[4] x) => (float[4] y) <int64 k = {2000000000}, int64 n = {2}, float[2] table = {5, 6}> {
               i = Cast <to = 7> (x)  p = Mul(i, k)  m = Mod(p, n)  y = Gather(table, m) })"}) {
    const std::string text = absl::StrCat("g ", graph);
    EXPECT_THAT(RunPass("to_int32", text), AllOf(IsUnchanged(), Warns("assume_fit")));
    EXPECT_THAT(RunPass("to_int32(assume_fit)", text, {.same_outputs = false}).warnings,
                ::testing::IsEmpty());
  }
}

TEST(ToInt32, NarrowsMasksAndWhatEndsAsAnIndex) {
  const PassRun run = RunPass("to_int32", R"(
    g (int64[2] row, int64[2] attention_mask) => (float[2] y) <float[4] table = {5, 6, 7, 8}, int64 two = {2}> {
      at = Mul(row, two)  v = Gather(table, at)
      n = Sub(two, attention_mask)  f = Cast <to = 1> (n)  y = Mul(v, f) })");
  EXPECT_THAT(run, Counts("nodes_converted", 3));
  EXPECT_THAT(run.warnings, ::testing::IsEmpty());
}

}  // namespace
}  // namespace onnxmill
