#include "engine/analysis/workload.h"

#include "gmock/gmock.h"
#include "tests/support/models.h"

namespace onnxmill {
namespace {

// The multiply-adds, and the layers that are not counted.
std::pair<uint64_t, uint64_t> WorkOf(std::string_view text) {
  const Model model = ModelOf(text);
  ConstantReader reader;
  const Workload work = MeasureWorkload(model, Analysis::OfModel(model, reader));
  return {work.multiply_adds, work.uncounted_layers};
}

using ::testing::Pair;

TEST(Workload, CountsEachKindOfLayer) {
  EXPECT_THAT(WorkOf("g (float[2,3,5] a, float[5,7] b) => (y) { y = MatMul(a, b) }"),
              Pair(2 * 3 * 5 * 7, 0));
  EXPECT_THAT(
      WorkOf("g (float[5,3] a, float[7,5] b) => (y) { y = Gemm<transA=1, transB=1>(a, b) }"),
      Pair(3 * 5 * 7, 0));
  EXPECT_THAT(WorkOf("g (float[1,4,9,9] x, float[6,2,3,3] w) => (y) { y = Conv<group=2>(x, w) }"),
              Pair(6 * 7 * 7 * 2 * 3 * 3, 0));
  EXPECT_THAT(WorkOf("g (float[1,4,5] x, float[4,6,3] w) => (y) { y = ConvTranspose(x, w) }"),
              Pair(4 * 5 * 6 * 3, 0));
  EXPECT_THAT(WorkOf(R"(g (float[7,2,5] x, float[1,12,5] w, float[1,12,3] r) => (y) {
                          y = LSTM<hidden_size=3>(x, w, r) })"),
              Pair(7 * 2 * ((12 * 5) + (12 * 3)), 0));
  EXPECT_THAT(WorkOf(R"(g (float[2,3,5] a, float[2,7,5] b) => (y) {
                          y = Einsum<equation="bik, bjk -> bij">(a, b) })"),
              Pair(2 * 3 * 5 * 7, 0));
}

TEST(Workload, TakesTheCostlierBranchAndSaysWhatItLeavesOut) {
  EXPECT_THAT(WorkOf(R"(g (bool c, int64 n, float[2,2] a, float[k,2] b) => (y, z, u) {
    y = If(c) <then_branch = t () => (p) { p = MatMul(a, a) },
               else_branch = e () => (r) { q = MatMul(a, a) r = MatMul(q, a) }>
    z = Loop(n, c, a) <body = l (int64 i, bool go, float[2,2] s) => (on, next) {
      on = Identity(go) next = MatMul(s, a) }>
    u = MatMul(b, a) })"),
              Pair(16, 2));
}

TEST(Workload, DoesNotOverflow) {
  EXPECT_THAT(
      WorkOf("g (float[4000000000,4000000000] a) => (y) { b = MatMul(a, a) y = MatMul(b, a) }"),
      Pair(UINT64_MAX, 0));
}

TEST(Parameters, AreNoShapesScalesOrScalars) {
  EXPECT_EQ(CountParameters(ModelOf(R"(g (float[2,2] x) => (y)
      <int8[2,2] q = {1,2,3,4}, float[2] scale = {1,1}, int64[1] shape = {4}, float two = {2},
       float[9] unused = {1,2,3,4,5,6,7,8,9}> {
    w = DequantizeLinear(q, scale)
    bias = Constant<value = float[2] {1,2}>()
    a = Gemm(x, w, bias)  b = Mul(a, two)  y = Reshape(b, shape) })")),
            4 + 2);
}

}  // namespace
}  // namespace onnxmill
