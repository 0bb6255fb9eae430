#include "tests/passes/simplify/cases.h"

namespace onnxmill {
namespace {

TEST(FuseGemm, FusesBiasesAndTransposes) {
  ExpectAll("fuse_gemm",
            {
                {R"(g (float[n,4] x, float[4,4] w, float[4] c) => (float[?,?] y) {
                      a = MatMul(x, w)  y = Add(a, c) })",
                 "Gemm"},
                {R"(g (float[3,4] x, float[4,4] w, float[3,1] c) => (float[?,?] y) {
                      a = MatMul(x, w)  y = Add(a, c) })",
                 "Gemm"},
                {R"(g (float[n,4] x, float[4,4] w, float[4] c) => (float[?,?] y) {
                      a = Gemm <beta = 0.0, alpha = 2.0> (x, w)  y = Add(c, a) })",
                 "Gemm"},
                {R"(g (float[3,2] x, float[4,3] z) => (float[?,?] y) {
                      a = Transpose(x)  b = Transpose(z)  y = MatMul(a, b) })",
                 "Gemm"},
                {R"(g (float[2,3] x, float[3,4] z) => (float[?,?] y) {
                      b = Transpose(z)  y = Gemm <transB = 1> (x, b) })",
                 "Gemm"},
            },
            {.tolerance = 1e-6});
}

TEST(FuseGemm, KeepsWhatGemmCannotDo) {
  ExpectAll(
      "fuse_gemm",
      {
          {R"(g (float[n,2,4] x, float[4,4] w, float[4] c) => (float[?,?,?] y) {
                a = MatMul(x, w)  y = Add(a, c) })",
           kStays},
          {R"(g (float[4] x, float[4,4] w, float[4] c) => (float[?] y) {
                a = MatMul(x, w)  y = Add(a, c) })",
           kStays},
          {R"(g (float[1,4] x, float[4,4] w, float[3,4] c) => (float[?,?] y) {
                a = MatMul(x, w)  y = Add(a, c) })",
           kStays},
          {R"(g (float[n,4] x, float[4,4] w, float[m,4] c) => (float[?,?] y) {
                a = MatMul(x, w)  y = Add(a, c) })",
           kStays},
          {R"(g (float[n,4] x, float[4,4] w, float[1,1,4] c) => (float[?,?,?] y) {
                a = MatMul(x, w)  y = Add(a, c) })",
           kStays},
          {R"(g (float[n,4] x, float[4,4] w, float[4] c) => (float[?,?] y, float[?,?] a) {
                a = MatMul(x, w)  y = Add(a, c) })",
           kStays},
          {R"(g (float[n,4] x, float[4,4] w, float[4] c) => (float[?,?] y) {
                a = Gemm(x, w, c)  y = Add(a, c) })",
           kStays},
          {R"(g (float[n,4] x, float[4,4] w, float[4] c) => (float[?,?] y) {
                a = MatMul(x, w)  b = Add(a, c)  y = Mul(a, b) })",
           kStays},
          {R"(g (float[2,0] x, float[0,4] w, float[4] c) => (float[?,?] y) {
                a = MatMul(x, w)  y = Add(a, c) })",
           kStays},
          {R"(g (int64[2,2] x) => (int64[2,2] y) { a = MatMul(x, x)  y = Add(a, x) })", kStays},
          {AtOpset(10,
                   R"(g (float[2,2] x) => (float[?,?] y) { a = Transpose(x)  y = MatMul(a, x) })"),
           kStays},
      },
      {.tolerance = 1e-6});
}

TEST(FuseGemm, DropsTheReshapesAroundAGemm) {
  ExpectAll("fuse_gemm",
            {
                {R"(g (float[n,3,4] x, float[4,4] w, float[4] wb) => (float[?,?,?] y)
                      <int64[2] s = {-1,4}, int64[3] t = {-1,3,4}> {
                      a = Reshape(x, s)  b = Gemm(a, w, wb)  y = Reshape(b, t) })",
                 "MatMul Add"},
                {R"(g (float[n,3,4] x, float[4,4] w, float[4] wb) => (float[?,?,?] y)
                      <int64[2] s = {-1,4}, int64[3] t = {-1,3,4}> {
                      a = Reshape(x, s)  b = Gemm <transB = 1> (a, w, wb)  y = Reshape(b, t) })",
                 kStays},
                {R"(g (float[n,3,4] x, float[4,4] w, float[4] wb) => (float[?,?,?] y)
                      <int64[2] s = {-1,4}, int64[3] t = {-1,3,4}> {
                      a = Reshape(x, s)  b = Gemm <beta = 2.0> (a, w, wb)  y = Reshape(b, t) })",
                 kStays},
                {R"(g (float[n,3,4] x, float[4,4] w, float[4] wb) => (float[?,?,?] y)
                      <int64[2] s = {-1,4}, int64[3] t = {3,-1,4}> {
                      a = Reshape(x, s)  b = Gemm(a, w, wb)  y = Reshape(b, t) })",
                 kStays},
            },
            {.tolerance = 1e-6});
}

}  // namespace
}  // namespace onnxmill
