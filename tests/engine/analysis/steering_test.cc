#include "engine/analysis/steering.h"

#include "gmock/gmock.h"
#include "tests/support/models.h"

namespace onnxmill {
namespace {

using ::testing::UnorderedElementsAre;

// The names of the float initializers that steer.
std::vector<std::string> Steering(std::string_view text) {
  const Model model = ModelOf(text);
  std::vector<std::string> names;
  for (const Value* value : FindSteeringValues(model)) {
    if (value->initializer() && value->initializer()->type() == DataType::kFloat) {
      names.push_back(value->name());
    }
  }
  return names;
}

TEST(Steering, FollowsArithmeticBackFromAShapeAndStopsAtRealWeights) {
  EXPECT_THAT(Steering(R"(
    g (float[1, 1] x) => (float[] y, float[] z)
    <float offset = {1}, float factor = {1.5}, float[1, 1] w = {2}, float bias = {3}, float[9] table = {}> {
      shifted = Add(x, offset)
      size = Shape(shifted)
      real = Cast <to = 1> (size)
      scaled = Mul(real, factor)
      whole = Cast <to = 7> (scaled)
      y = Resize(x, "", "", whole)
      product = MatMul(x, w)
      logits = Add(product, bias)
      best = ArgMax(logits)
      z = Gather(table, best)
    })"),
              UnorderedElementsAre("factor", "bias"));
}

TEST(Steering, CrossesBranchesAndLoopCarriedValues) {
  EXPECT_THAT(Steering(R"(
    g (bool c, int64 n, float[1] x) => (float[] y, float[] z)
    <float[1] outer = {2}, float[1] first = {1}, float[1] growth = {1.1}, float[1] data = {3}> {
      scales = If(c) <then_branch = a () => (t) <float[1] inner = {3}> { t = Identity(inner) },
                      else_branch = b () => (e) { e = Identity(outer) }>
      y = Resize(x, "", scales)
      last, z = Loop(n, c, first, data) <body = l (i, go, s, v) => (more, next, grown) {
        more = Identity(go)
        grown = Resize(v, "", s)
        next = Mul(s, growth)
      }>
    })"),
              UnorderedElementsAre("outer", "inner", "first", "growth"));
}

TEST(Steering, FollowsOnlyTheCallsThatSteer) {
  EXPECT_THAT(Steering(R"(
    <ir_version: 8, opset_import: ["" : 17, "local" : 1]>
    g (float[1] x) => (float[] y) <float[1] w = {2}, float[1] a = {1}, float[1] b = {2}> {
      weighted = local.Times(x, w)
      scales = local.Times(a, b)
      y = local.Grow(weighted, scales)
    }
    <domain: "local", opset_import: ["" : 17]> Times (p, q) => (r) { r = Mul(p, q) }
    <domain: "local", opset_import: ["" : 17]> Grow (v, s) => (r) { r = Resize(v, "", s) })"),
              UnorderedElementsAre("a", "b"));
}

TEST(Steering, KnowsTheScalesOfQuantizedModels) {
  EXPECT_THAT(Steering(R"(
    <ir_version: 8, opset_import: ["" : 17, "com.microsoft" : 1]>
    g (float[1, 1] x, uint8[1, 1] w) => (float[] y)
    <float w_scale = {0.1}, float[1] block_scales = {0.1}, float[1] bias = {1}> {
      q, scale, zero = DynamicQuantizeLinear(x)
      both = Mul(scale, w_scale)
      y = com.microsoft.MatMulNBits(x, w, block_scales, "", "", bias)
    })"),
              UnorderedElementsAre("w_scale", "block_scales"));
}

}  // namespace
}  // namespace onnxmill
