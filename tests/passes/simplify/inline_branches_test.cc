#include "tests/passes/simplify/cases.h"

namespace onnxmill {
namespace {

TEST(InlineBranches, TakesTheBranchThatRuns) {
  ExpectAll("inline_branches",
            {
                {R"(g (float[n,3] x) => (float[n,3] y) <bool c = {1}> {
                      y = If(c) <then_branch = a () => (float[n,3] p) { p = Relu(x) },
                      else_branch = b () => (float[n,3] q) { q = Neg(x) }> })",
                 "Relu"},
                {R"(g (float[n,3] x) => (float[n,3] y) <bool[1] c = {0}> {
                      y = If(c) <then_branch = a () => (float[n,3] p) { p = Relu(x) },
                      else_branch = b () => (float[n,3] q) { q = Neg(x) }> })",
                 "Neg"},
                {R"(g (float[n,3] x) => (float[n,3] y) <int64 i = {1}, int64 three = {3}> {
                      s = Shape(x)  d = Gather(s, i)  c = Equal(d, three)
                      y = If(c) <then_branch = a () => (float[n,3] p) { p = Relu(x) },
                      else_branch = b () => (float[n,3] q) { q = Neg(x) }> })",
                 "Relu"},
                {R"(g (float[n,3] x) => (float[n,3] y, float[n,3] z) <bool c = {1}> {
                      y, z = If(c) <then_branch = a () => (float[n,3] p, float[n,3] o) <float k = {2}> {
                      p = Mul(x, k)  o = Identity(p) },
                      else_branch = b () => (float[n,3] q, float[n,3] r) { q = Neg(x)
                      r = Abs(x) }> })",
                 "Mul Identity"},
            });
}

TEST(InlineBranches, RenamesWhatWouldClash) {
  ExpectAll("inline_branches", {
                                   {R"(g (float[n,3] x) => (float[n,3] y) <bool c = {1}> {
                      u = If(c) <then_branch = a () => (float[n,3] p) { ["n"] t = Abs(x)
                      p = Exp(t) }, else_branch = b () => (float[n,3] q) {
                      q = Neg(x) }> v = If(c) <then_branch = a () => (float[n,3] p) { ["n"] t = Neg(u)
                      p = Sin(t) }, else_branch = b () => (float[n,3] q) { q = Neg(x) }> t = Cos(v)
                      y = Add(t, u) })",
                                    "Abs Exp Neg Sin Cos Add"},
                               });
}

TEST(InlineBranches, KeepsAnIfThatDependsOnTheInput) {
  ExpectAll("inline_branches",
            {
                {R"(g (float[n,3] x, bool c) => (float[n,3] y) {
                      y = If(c) <then_branch = a () => (float[n,3] p) { p = Relu(x) },
                      else_branch = b () => (float[n,3] q) { q = Neg(x) }> })",
                 kStays},
                {R"(g (float[n,3] x, bool c) => (float[n,3] y) <bool c = {1}> {
                      y = If(c) <then_branch = a () => (float[n,3] p) { p = Relu(x) },
                      else_branch = b () => (float[n,3] q) { q = Neg(x) }> })",
                 kStays},
                {R"(g (float[n,3] x) => (float[n,3] y) <int64 i = {0}, int64 two = {2}> {
                      s = Shape(x)  d = Gather(s, i)  c = Equal(d, two)
                      y = If(c) <then_branch = a () => (float[n,3] p) { p = Relu(x) },
                      else_branch = b () => (float[n,3] q) { q = Neg(x) }> })",
                 kStays},
            });
}

}  // namespace
}  // namespace onnxmill
