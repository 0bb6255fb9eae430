#include "tests/passes/simplify/cases.h"

namespace onnxmill {
namespace {

TEST(EliminateCommonSubexpressions, MergesEqualNodes) {
  ExpectAll(
      "eliminate_common_subexpressions",
      {
          {R"(g (float[n,3] x) => (float[n,3] y) { a = Relu(x)  b = Relu(x)  y = Mul(a, b) })",
           "Relu Mul"},
          {R"(g (float[n,3] x) => (float[n,3] y) {
                a = Elu(x)  b = Elu <alpha = 1.0> (x)  y = Mul(a, b) })",
           "Elu Mul"},
          {R"(g (float[n,3] x) => (float[n,3] y) <float p = {2}, float q = {2}> {
                a = Add(x, p)  b = Add(q, x)  y = Mul(a, b) })",
           "Add Mul"},
          {R"(g (float[2] x) => (float[1] y) { a, b = Split(x)  c, d = Split(x)  y = Sum(a, d) })",
           "Split Sum"},
          {R"(g (float[n,3] x) => (float[n,3] y, float[n,3] z) {
                a = Relu(x)  z = Neg(a)  y = Relu(x) })",
           "Relu Neg"},
      });
}

TEST(EliminateCommonSubexpressions, KeepsWhatDiffers) {
  ExpectAll("eliminate_common_subexpressions",
            {
                {R"(g (float[n,3] x) => (float[n,3] y) {
                      a = Elu(x)  b = Elu <alpha = 2.0> (x)  y = Mul(a, b) })",
                 kStays},
                {R"(g (float[n,3] x) => (float[n,3] y) <float p = {2}> {
                      a = Sub(x, p)  b = Sub(p, x)  y = Mul(a, b) })",
                 kStays},
                {R"(g (float[n,3] x) => (float[n,3] y) <float p = {2}, float[1] q = {2}> {
                      a = Add(x, p)  b = Add(x, q)  y = Mul(a, b) })",
                 kStays},
                {R"(g (float[6] x) => (float[3] y, float[2] z) {
                      a, b = Split(x)  c, d, e = Split(x)  y = Neg(a)  z = Neg(c) })",
                 kStays},
                {R"(g (float[n,3] x) => (float[n,3] y) {
                      s = Shape(x)  a = ConstantOfShape <value = float[1] {1}> (s)
                      b = ConstantOfShape <value = float[1] {2}> (s)  y = Sub(a, b) })",
                 kStays},
                {R"(g (float[n,3] x) => (float[n,3] y, float[n,3] z) { y = Relu(x)  z = Relu(x) })",
                 kStays},
                {R"(g (float[n,3] x, bool c) => (float[n,3] y) {
                      r = If(c) <then_branch = a () => (float[n,3] p) { t = Abs(x)  p = Neg(t) },
                      else_branch = b () => (float[n,3] q) { u = Abs(x)  q = Exp(u) }> v = Abs(x)
                      y = Add(r, v) })",
                 kStays},
            });
}

TEST(EliminateCommonSubexpressions, KeepsRandomNodesApart) {
  ExpectAll("eliminate_common_subexpressions",
            {
                {R"(g (float[n,3] x) => (float[n,3] y) {
                      a = RandomNormalLike(x)  b = RandomNormalLike(x)  y = Mul(a, b) })",
                 kStays},
                {R"(g (float[n,3] x) => (float[n,3] y) <float r = {0.5}, bool t = {1}> {
                      a = Dropout(x, r, t)  b = Dropout(x, r, t)  y = Mul(a, b) })",
                 kStays},
            },
            {.same_outputs = false});
}

}  // namespace
}  // namespace onnxmill
