#include "tests/passes/simplify/cases.h"

namespace onnxmill {
namespace {

TEST(LiftConstants, LiftsEveryForm) {
  ExpectAll("lift_constants", {
                                  {R"(g (float[n,3] x) => (float[n,3] y) {
                      c = Constant <value = float[1] {2}> ()  y = Add(x, c) })",
                                   "Add"},
                                  {R"(g (float[n,3] x) => (float[n,3] y) {
                      c = Constant <value_float = 2.0> ()  y = Add(x, c) })",
                                   "Add"},
                                  {R"(g (float[n,3] x) => (float[n,3] y) {
                      c = Constant <value_floats = [1.0,2.0,3.0]> ()  y = Add(x, c) })",
                                   "Add"},
                                  {AtOpset(8,
                                           R"(g (float[n,3] x) => (float[n,3] y) {
                      c = Constant <value = float {2}> ()  y = Add(x, c) })"),
                                   "Add"},
                              });
}

TEST(LiftConstants, KeepsWhatASubgraphReturns) {
  ExpectAll("lift_constants", {
                                  {R"(g (bool c) => (float y) {
                      y = If(c) <then_branch = a () => (float p) {
                      p = Constant <value_float = 1.0> () }, else_branch = b () => (float q) {
                      q = Constant <value_float = 2.0> () }> })",
                                   kStays},
                              });
}

TEST(LiftConstants, KeepsThoseOfAFunction) {
  EXPECT_THAT(RunPass("lift_constants", R"(
    <ir_version: 8, opset_import: ["" : 17, "local" : 1]>
    g (float[2] x) => (float[2] y) { y = local.F(x) }
    <domain: "local", opset_import: ["" : 17]>
    F (v) => (r) { c = Constant <value_float = 2.0> ()  r = Mul(v, c) })"),
              IsUnchanged());
}

}  // namespace
}  // namespace onnxmill
