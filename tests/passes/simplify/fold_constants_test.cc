#include "tests/passes/simplify/cases.h"

namespace onnxmill {
namespace {

TEST(FoldConstants, FoldsChainsAndSeveralOutputs) {
  ExpectAll("fold_constants",
            {
                {R"(g (float[n,3] x, float[3] w) => (float[n,3] y) {
                      a = Exp(w)  b = Sqrt(a)  y = Add(x, b) })",
                 "Add"},
                {R"(g (float[n,3] x, float[6] w) => (float[n,3] y) {
                      a, b = Split(w)  y = Sum(x, a, b) })",
                 "Sum"},
                {R"(g (float[3] w) => (float[3] y) { y = Neg(w) })", ""},
                {R"(g (float[3] w) => (int64[1,?] y) { y = NonZero(w) })", ""},
                {R"(g (float[n,3] x) => (float[n,3] y) <float a = {0}, float b = {0.3},
                      float c = {0.11}> {
                      r = Range(a, b, c)  y = Add(x, r) })",
                 "Add"},
                {R"(g (float[n,3] x, bool c, float[3] w) => (float[n,3] y) {
                      y = If(c) <then_branch = a () => (float[n,3] p) { t = Neg(w)  p = Add(x, t) },
                      else_branch = b () => (float[n,3] q) { q = Neg(x) }> })",
                 "If"},
            });
}

TEST(FoldConstants, FoldsTheSlicesOfAWeightTogether) {
  ExpectAll("fold_constants",
            {
                {R"(g (float[n,32] x, float[64,32] w) => (float[n,32] y) <int64[1] a = {0},
                      int64[1] b = {32}, int64[1] c = {64}> {
                      p = Slice(w, a, b)  t = MatMul(x, p)  q = Slice(w, b, c)
                      y = MatMul(t, q) })",
                 "MatMul MatMul"},
            });
}

TEST(FoldConstants, NeverFoldsThese) {
  ExpectAll("fold_constants",
            {
                {R"(g (float[n,3] x, float[3] d) => (float[n,3] y) <float[3] d = {1,2,3}> {
                      a = Neg(d)  y = Add(x, a) })",
                 kStays},
                {R"(g (float[n,3] x) => (float[n,3] y) <int8[3] q = {1,2,3}, float s = {0.5}> {
                      a = DequantizeLinear(q, s)  y = Add(x, a) })",
                 kStays},
                {R"(g (float[n,3] x) => (float[n,3] y) <float16[1] h = {15360}> {
                      a = Cast <to = 1> (h)  y = Add(x, a) })",
                 kStays},
                {R"(g (float[n,3] x) => (float[n,3] y) <bool c = {1}> {
                      y = If(c) <then_branch = a () => (float[n,3] p) { p = Relu(x) },
                      else_branch = b () => (float[n,3] q) { q = Neg(x) }> })",
                 kStays},
            });
}

TEST(FoldConstants, NeverFreezesRandomValues) {
  ExpectAll("fold_constants",
            {
                {R"(g (float[3] w) => (float[3] y) { y = RandomUniformLike(w) })", kStays},
                {R"(g (float[3] w) => (float[3] y) { y = Bernoulli(w) })", kStays},
            },
            {.same_outputs = false});
}

TEST(FoldConstants, MovesAndRetypesWeightsPastTheSizeLimit) {
  EXPECT_THAT(RunPass("fold_constants(max_fold_size=1)", WithWeights(R"(
    g (float[30,50,70] w) => (float16[35,3000] y) <int64[2] s = {3000,35}> {
      a = Transpose <perm = [2,0,1]> (w)  b = Reshape(a, s)  c = Cast <to = 10> (b)
      y = Transpose(c)
    })")),
              Leaves(""));
}

TEST(FoldConstants, DoesNotCopyASharedWeight) {
  EXPECT_THAT(RunPass("fold_constants(max_growth=1GiB)", WithWeights(R"(
    g (float[n,32] x, float[32,32] w) => (float[n,32] y) {
      a = MatMul(x, w)  t = Transpose(w)  y = MatMul(a, t)
    })")),
              ::testing::AllOf(IsUnchanged(), Counts("left_shared_weight", 1)));
}

TEST(FoldConstants, KeepsToItsLimits) {
  static constexpr char kTwoOf4000Bytes[] = R"(
    g (float x) => (float[1000] y) <int64[1] s = {1000}, float p = {1}, float q = {2}> {
      a = Expand(p, s)  b = Expand(q, s)  y = Sum(x, a, b)
    })";
  EXPECT_THAT(RunPass("fold_constants", kTwoOf4000Bytes), Counts("left_for_growth", 2));
  EXPECT_THAT(RunPass("fold_constants(max_growth=5000)", kTwoOf4000Bytes, {.idempotent = false}),
              Leaves("Expand Sum"));
  EXPECT_THAT(RunPass("fold_constants(max_growth=8000)", kTwoOf4000Bytes), Leaves("Sum"));
  EXPECT_THAT(RunPass("fold_constants(max_growth=8000, max_fold_size=3999)", kTwoOf4000Bytes),
              Counts("left_too_big", 2));
}

TEST(FoldConstants, LeavesWhatCannotBeEvaluatedAndFoldsTheRest) {
  EXPECT_THAT(RunPass("fold_constants", R"(
    g () => (int64[1] a, int64[1] b, int64[1] c, int64[1] d, int64[1] e, float[?] f)
      <int64[1] zero = {0}, int64[1] nine = {9}, int64[1] minus = {-1},
       int64[1] lowest = {-9223372036854775808}, int64[1] huge = {1000000000000000}> {
      a = Div(nine, zero)  b = Mod(lowest, minus)  c = Gather(zero, nine)
      d = Div(nine, minus)  e = Neg(nine)  f = ConstantOfShape(huge)
    })",
                      {.same_outputs = false}),
              ::testing::AllOf(Leaves("Div Mod Gather ConstantOfShape"),
                               Counts("left_not_evaluated", 3), Counts("left_too_big", 1)));
}

TEST(FoldConstants, SaysHowToFoldDefaults) {
  EXPECT_THAT(RunPass("fold_constants", "g (float d) => (float y) <float d = {1}> { y = Neg(d) }"),
              Warns("remove_initializer_from_input"));
}

}  // namespace
}  // namespace onnxmill
