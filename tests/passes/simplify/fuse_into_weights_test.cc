#include "tests/passes/simplify/cases.h"

namespace onnxmill {
namespace {

TEST(FuseIntoWeights, FusesBatchNormalization) {
  ExpectAll("fuse_into_weights",
            {
                {R"(g (float[n,4,5,5] x, float[4,4,3,3] w, float[4] w1, float[4] w2, float[4] w3,
                      float[4] wp) => (float[?,?,?,?] y) {
                      a = Conv(x, w)
                      y = BatchNormalization <epsilon = 0.5> (a, w1, w2, w3, wp) })",
                 "Conv"},
                {R"(g (float[n,4,5,5] x, float[4,2,3,3] w, float[4] wb, float[4] w1, float[4] w2,
                      float[4] w3, float[4] wp) => (float[?,?,?,?] y) {
                      a = Conv <group = 2> (x, w, wb)
                      y = BatchNormalization <epsilon = 0.5> (a, w1, w2, w3, wp) })",
                 "Conv"},
                {R"(g (float[n,4,5,5] x, float[4,4,2,2] w, float[4] w1, float[4] w2, float[4] w3,
                      float[4] wp) => (float[?,?,?,?] y) {
                      a = ConvTranspose(x, w)
                      y = BatchNormalization <epsilon = 0.5> (a, w1, w2, w3, wp) })",
                 "ConvTranspose"},
                {R"(g (float[n,4,5,5] x, float[4,2,2,2] w, float[4] w1, float[4] w2, float[4] w3,
                      float[4] wp) => (float[?,?,?,?] y) {
                      a = ConvTranspose <group = 2> (x, w)
                      y = BatchNormalization <epsilon = 0.5> (a, w1, w2, w3, wp) })",
                 "ConvTranspose"},
                {R"(g (float[n,4] x, float[4,4] w, float[1,4] wb, float[4] w1, float[4] w2,
                      float[4] w3, float[4] wp) => (float[?,?] y) {
                      a = Gemm <alpha = 2.0, beta = 3.0> (x, w, wb)
                      y = BatchNormalization <epsilon = 0.5> (a, w1, w2, w3, wp) })",
                 "Gemm"},
                {R"(g (float[n,4] x, float[4,4] w, float[4] w1, float[4] w2, float[4] w3,
                      float[4] wp) => (float[?,?] y) {
                      a = Gemm <transB = 1> (x, w)
                      y = BatchNormalization <epsilon = 0.5> (a, w1, w2, w3, wp) })",
                 "Gemm"},
            },
            {.tolerance = 1e-5});
}

TEST(FuseIntoWeights, FusesArithmetic) {
  ExpectAll("fuse_into_weights",
            {
                {R"(g (float[n,4,5,5] x, float[4,4,1,1] w, float[4,1,1] wp) => (float[?,?,?,?] y) {
                      a = Conv(x, w)  y = Mul(wp, a) })",
                 "Conv"},
                {R"(g (float[n,4,5,5] x, float[4,4,1,1] w, float[1,4,1,1] wp)
                      => (float[?,?,?,?] y) {
                      a = Conv(x, w)  y = Add(a, wp) })",
                 "Conv"},
                {R"(g (float[n,4,5,5] x, float[4,4,1,1] w, float[1] wp) => (float[?,?,?,?] y) {
                      a = Conv(x, w)  y = Div(a, wp) })",
                 "Conv"},
                {R"(g (float[n,4,5,5] x, float[4,4,1,1] w, float[4,1,1] wp) => (float[?,?,?,?] y) {
                      a = Conv(x, w)  y = Sub(a, wp) })",
                 "Conv"},
                {R"(g (float[n,2,4] x, float[4,4] w, float[4] wb, float[4] w1) => (float[n,2,4] y) {
                      a = MatMul(x, w)  b = Add(wb, a)  y = Mul(b, w1) })",
                 "MatMul Add"},
                {R"(g (float[n,4] x, float[4,4] w) => (float[?,?] y) <float c = {0.3}> {
                      a = MatMul(x, w)  b = Transpose(a)  y = Mul(b, c) })",
                 "MatMul Transpose"},
            },
            {.tolerance = 1e-5});
}

TEST(FuseIntoWeights, KeepsWhatDoesNotVaryByChannel) {
  ExpectAll("fuse_into_weights",
            {
                {R"(g (float[n,4,5,5] x, float[4,4,2,2] w, float[4] wp) => (float[?,?,?,?] y) {
                      a = Conv(x, w)  y = Mul(a, wp) })",
                 kStays},
                {R"(g (float[n,4,5,5] x, float[1,4,1,1] w, float[4,1,1] wp) => (float[?,?,?,?] y) {
                      a = Conv(x, w)  y = Mul(a, wp) })",
                 kStays},
                {R"(g (float[n,4,5,5] x, float[4,4,1,1] w, float[1,1,4,1,1] wp)
                      => (float[?,?,?,?,?] y) {
                      a = Conv(x, w)  y = Add(a, wp) })",
                 kStays},
                {R"(g (float[n,4,5,5] x, float[4,4,1,1] w, float[4,1,1] wp) => (float[?,?,?,?] y) {
                      a = Conv(x, w)  y = Sub(wp, a) })",
                 kStays},
                {R"(g (float[2,4] x, float[4,4] w, float[2,4] wb, float[4] wp) => (float[?,?] y) {
                      a = Gemm(x, w, wb)  y = Mul(a, wp) })",
                 kStays},
                {R"(g (float[n,4,4] x, float[4,4] w, float[4] w1, float[4] w2, float[4] w3,
                      float[4] wp) => (float[?,?,?] y) {
                      a = MatMul(x, w)
                      y = BatchNormalization <epsilon = 0.5> (a, w1, w2, w3, wp) })",
                 kStays},
                {R"(g (float[4,4] x, float[4,4] w, float[4] w1) => (float[?,?] y) {
                      a = MatMul(x, w)  b = Transpose(a)  y = Mul(b, w1) })",
                 kStays},
            },
            {.tolerance = 1e-5});
}

TEST(FuseIntoWeights, KeepsWhatOthersRead) {
  ExpectAll("fuse_into_weights",
            {
                {R"(g (float[n,4,5,5] x, float[4,4,1,1] w, float[4] w1, float[4] w2, float[4] w3,
                      float[4] wp) => (float[?,?,?,?] y, float[?,?,?,?] a) {
                      a = Conv(x, w)
                      y = BatchNormalization <epsilon = 0.5> (a, w1, w2, w3, wp) })",
                 kStays},
                {R"(g (float[n,4,5,5] x, float[4,4,1,1] w, float[4] w1, float[4] w2, float[4] w3,
                      float[4] wp) => (float[?,?,?,?] y) {
                      a = Conv(x, w)  b = BatchNormalization <epsilon = 0.5> (a, w1, w2, w3, wp)
                      y = Add(a, b) })",
                 kStays},
                {R"(g (float[n,4,5,5] x, float[4,4,1,1] w, float[4] w1, float[4] w2, float[4] w3,
                      float[4] wp) => (float[?,?,?,?] y) {
                      b = Conv(x, w)  a = Conv(b, w)
                      y = BatchNormalization <epsilon = 0.5> (a, w1, w2, w3, wp) })",
                 kStays},
                {R"(g (float[n,4,5,5] x, float[4,4,1,1] w, float[4] b, float[4] w1, float[4] w2,
                      float[4] w3, float[4] wp) => (float[?,?,?,?] y) {
                      a = Conv(x, w, b)
                      y = BatchNormalization <epsilon = 0.5> (a, w1, w2, w3, wp) })",
                 kStays},
            },
            {.tolerance = 1e-5});
}

TEST(FuseIntoWeights, KeepsTrainingEmptyLayersAndInfiniteFactors) {
  ExpectAll("fuse_into_weights",
            {
                {R"(g (float[n,4,5,5] x, float[4,4,1,1] w, float[4] w1, float[4] w2, float[4] w3,
                      float[4] wp) => (float[?,?,?,?] y) {
                      a = Conv(x, w)
                      y, m, v = BatchNormalization <training_mode = 1> (a, w1, w2, w3, wp) })",
                 kStays},
                {R"(g (float[n,4] x, float[4,0] w) => (float[?,?] y) <float c = {2}> {
                      a = MatMul(x, w)  y = Mul(a, c) })",
                 kStays},
                {R"(g (float[n,4] x, float[4,4] w) => (float[?,?] y) <float c = {0}> {
                      a = MatMul(x, w)  y = Div(a, c) })",
                 kStays},
            },
            {.tolerance = 1e-5});
}

TEST(FuseIntoWeights, KeepsAScaleThatWouldOverflowTheWeight) {
  EXPECT_THAT(RunPass("fuse_into_weights", R"(g (float[1,1] x) => (float[1,1] y)
      <float[1,1] w = {1e30}, float c = {1e10}> { p = MatMul(x, w)  y = Mul(p, c) })",
                      {.same_outputs = false}),
              IsUnchanged());
}

}  // namespace
}  // namespace onnxmill
