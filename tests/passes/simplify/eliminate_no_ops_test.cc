#include "tests/passes/simplify/cases.h"

namespace onnxmill {
namespace {

TEST(EliminateNoOps, RemovesWhatChangesNothing) {
  ExpectAll(
      "eliminate_no_ops",
      {
          {R"(g (float[n,3] x) => (float[n,3] y) { t = Identity(x)  y = Relu(t) })", "Relu"},
          {R"(g (float[n,3] x) => (float[n,3] y) <float r = {0.5}, bool b = {0}> {
                t = Dropout(x, r, b)  y = Relu(t) })",
           "Relu"},
          {R"(g (float[n,3] x) => (float[n,3] y) { t = Cast <to = 1> (x)  y = Relu(t) })", "Relu"},
          {R"(g (float[n,3] x) => (float[n,3] y) <int64[2] s = {0,3}> {
                t = Reshape(x, s)  y = Relu(t) })",
           "Relu"},
          {R"(g (float[n,3] x) => (float[n,3] y) <int64[2] s = {-1,3}> {
                t = Reshape(x, s)  y = Relu(t) })",
           "Relu"},
          {R"(g (float[n,3] x) => (float[n,3] y) { t = Flatten(x)  y = Relu(t) })", "Relu"},
          {R"(g (float[n,3] x) => (float[n,3] y) {
                t = Transpose <perm = [0,1]> (x)  y = Relu(t) })",
           "Relu"},
          {R"(g (float[n,3] x) => (float[n,3] y) <int64[4] p = {0,0,0,0}> {
                t = Pad(x, p)  y = Relu(t) })",
           "Relu"},
          {R"(g (float[n,3] x) => (float[n,3] y) <int64[2] s = {0,-3},
                int64[2] e = {9223372036854775807,3}> {
                t = Slice(x, s, e)  y = Relu(t) })",
           "Relu"},
          {R"(g (float[n,3] x) => (float[n,3] y) <int64[2] s = {1,3}> {
                t = Expand(x, s)  y = Relu(t) })",
           "Relu"},
          {R"(g (float[n,3] x) => (float[n,3] y) <int64[2] s = {1,1}> {
                t = Tile(x, s)  y = Relu(t) })",
           "Relu"},
          {R"(g (float[n,3] x) => (float[n,3] y) { t = Concat <axis = 0> (x)  y = Relu(t) })",
           "Relu"},
          {R"(g (float[n,3] x) => (float[n,3] y) <float[0,3] e = {}> {
                t = Concat <axis = 0> (e, x)  y = Relu(t) })",
           "Relu"},
          {R"(g (float[n,3] x) => (float[n,3] y) { t = Split(x)  y = Relu(t) })", "Relu"},
          {R"(g (float[n,3] x) => (float[n,3] y) <float[3] c = {0,0,0}> {
                t = Add(c, x)  y = Relu(t) })",
           "Relu"},
          {R"(g (float[n,3] x) => (float[n,3] y) <float c = {0}> { t = Sub(x, c)  y = Relu(t) })",
           "Relu"},
          {R"(g (float[n,3] x) => (float[n,3] y) <float[1,1] c = {1}> {
                t = Mul(x, c)  y = Relu(t) })",
           "Relu"},
          {R"(g (float[n,3] x) => (float[n,3] y) <float c = {1}> { t = Pow(x, c)  y = Relu(t) })",
           "Relu"},
          {R"(g (float[n,3] x) => (float[n,3] y) <bool c = {0}, float z = {0}> {
                t = Where(c, z, x)  y = Relu(t) })",
           "Relu"},
      });
}

TEST(EliminateNoOps, KeepsNearMisses) {
  ExpectAll(
      "eliminate_no_ops",
      {
          {R"(g (float[n,3] x) => (float[?,?] y) { y = Transpose(x) })", kStays},
          {R"(g (float[n,3] x) => (float[?,?] y) <int64[4] p = {0,1,0,-1}> { y = Pad(x, p) })",
           kStays},
          {R"(g (float[n,3] x) => (float[?,?] y) <int64[1] s = {0}, int64[1] e = {2}> {
                y = Slice(x, s, e) })",
           kStays},
          {R"(g (float[n,3] x) => (float[?,?] y) <int64[1] s = {-1}, int64[1] e = {-9},
                int64[1] a = {1}> {
                y = Slice(x, s, e, a, s) })",
           kStays},
          {R"(g (float[n,3] x) => (float[?,?] y) <int64[2] s = {2,3}> { y = Reshape(x, s) })",
           kStays},
          {R"(g (float[n,3] x) => (float[?,?] y) <int64[2] s = {2,3}> { y = Expand(x, s) })",
           kStays},
          {R"(g (float[n,3] x) => (float[?,?] y) <float c = {0}> { y = Sub(c, x) })", kStays},
          {R"(g (float[n,3] x) => (float[?,?] y) <float c = {1}> { y = Div(c, x) })", kStays},
          {R"(g (float[n,3] x) => (float[?,?] y) <float[3] c = {0,0,1}> { y = Add(x, c) })",
           kStays},
          {R"(g (float[n,3] x) => (float[?,?] y) <float[2,1] c = {1,1}> { y = Mul(x, c) })",
           kStays},
          {R"(g (float[n,3] x) => (float[?,?] y) <bool c = {1}, float z = {0}> {
                y = Where(c, z, x) })",
           kStays},
          {R"(g (float[n,3] x) => (float[1,n,3] y) <float[1,1,1] c = {0}> { y = Add(x, c) })",
           kStays},
          {R"(g (float[1,3] x) => (float[0,3] y) <float[0,3] c = {}> { y = Mul(x, c) })", kStays},
          {R"(g (float[n,3] x, float c) => (float[n,3] y) <float c = {1}> { y = Mul(x, c) })",
           kStays},
          {R"(g (float[n,3] x) => (float[n,3] y, bool[n,3] mask) { y, mask = Dropout(x) })",
           kStays},
          {R"(g (float[n,3] x, bool training) => (float[n,3] y) <float r = {0}> {
                y = Dropout(x, r, training) })",
           kStays},
      });
}

TEST(EliminateNoOps, KeepsTheNamesOfOutputs) {
  ExpectAll(
      "eliminate_no_ops",
      {
          {R"(g (float[n,3] x) => (float[n,3] y) { t = Relu(x)  y = Identity(t) })", "Relu"},
          {R"(g (float[n,3] x) => (float[n,3] y) { y = Identity(x) })", kStays},
          {R"(g (float[n,3] x) => (float[n,3] y) { y = Cast <to = 1> (x) })", "Identity"},
          {R"(g (float[n,3] x) => (float[n,3] y, float[n,3] t) { t = Relu(x)  y = Identity(t) })",
           kStays},
          {R"(g (float[n,3] x, bool c) => (float[n,3] y) {
                t = Relu(x)  y = If(c) <then_branch = a () => (float[n,3] p) { p = Identity(t) },
                else_branch = b () => (float[n,3] q) { q = Neg(t) }> })",
           kStays},
      });
}

TEST(EliminateNoOps, DoesNotConfuseNamesThatMeetAfterwards) {
  ExpectAll("eliminate_no_ops",
            {
                {R"(g (float[n,3] x, bool c) => (float[n,3] y, float[n,3] z) {
                      t = Relu(x)  z = If(c) <then_branch = a () => (float[n,3] y) { y = Abs(t) },
                      else_branch = b () => (float[n,3] q) { q = Neg(t) }> y = Identity(t) })",
                 "Relu If"},
            },
            // ONNX Runtime sorts the Identity before the If, and then refuses the original.
            {.same_outputs = false});
}

}  // namespace
}  // namespace onnxmill
