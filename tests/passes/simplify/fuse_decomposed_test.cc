#include "tests/passes/simplify/cases.h"
#include "tests/support/jobs.h"

namespace onnxmill {
namespace {

TEST_F(JobTest, TheReportSaysWhyARuleDidNotFire) {
  const v1::Report report = Must(Convert(ParseModel(R"(<ir_version: 8, opset_import: ["" : 13]>
      g (float[4] x, float[4] z) => (float[4] a, float[4] b, float[4] c, float[4] shares) {
        g = HardSigmoid <alpha = 0.1666667> (x)  [first] a = Mul(x, g)
        h = HardSigmoid <alpha = 0.1666667> (z)  b = Mul(z, h)
        shares = Softmax(x)  c = Log(shares) })"),
                                         {"simplify"}));
  std::vector<std::string> misses;
  for (const v1::NearMiss& it : report.passes(0).near_misses()) {
    misses.push_back(absl::StrCat(it.rule(), " ", it.count(), ": ", it.reason()));
  }
  EXPECT_THAT(misses, ::testing::ElementsAre(
                          "hard_swishes_fused 2: it takes opset 14",
                          "log_softmaxes_fused 1: a value inside it is needed elsewhere too"));
  EXPECT_THAT(report.passes(0).near_misses(0).node(), ::testing::HasSubstr("first"));
}

TEST(FuseDecomposed, LayerNormalization) {
  ExpectAll("fuse_decomposed",
            {
                {R"(g (float[n,4,4] x, float[4] w, float[4] wb) => (float[?,?,?] y)
                      <float e = {0.01}, float two = {2}> {
                      m = ReduceMean <axes = [-1]> (x)  d = Sub(x, m)  q = Pow(d, two)
                      v = ReduceMean <axes = [-1]> (q)  p = Add(v, e)  r = Sqrt(p)  n = Div(d, r)
                      s = Mul(n, w)  y = Add(s, wb) })",
                 "LayerNormalization"},
                {R"(g (float[n,4,4] x, float[4] w, float[4] wb) => (float[?,?,?] y)
                      <float e = {0.01}> {
                      m = ReduceMean <axes = [-1]> (x)  d = Sub(x, m)  q = Mul(d, d)
                      v = ReduceMean <axes = [2]> (q)  p = Add(v, e)  r = Sqrt(p)  n = Div(d, r)
                      s = Mul(n, w)  y = Add(s, wb) })",
                 "LayerNormalization"},
                {R"(g (float[n,4,4] x, float[4,4] w, float[4,4] wb) => (float[?,?,?] y)
                      <float e = {0.01}, float two = {2}> {
                      m = ReduceMean <axes = [1,2]> (x)  d = Sub(x, m)  q = Pow(d, two)
                      v = ReduceMean <axes = [2,1]> (q)  p = Add(v, e)  r = Sqrt(p)  n = Div(d, r)
                      s = Mul(n, w)  y = Add(s, wb) })",
                 "LayerNormalization"},
                {R"(g (float[n,4,4] x) => (float[?,?,?] y) <float e = {0.01}, float two = {2}> {
                      m = ReduceMean <axes = [-1]> (x)  d = Sub(x, m)  q = Pow(d, two)
                      v = ReduceMean <axes = [-1]> (q)  p = Add(v, e)  r = Sqrt(p)  n = Div(d, r)
                      y = Relu(n) })",
                 "LayerNormalization Relu"},
                {R"(g (float[n,4,4] x, float[4,1] w, float[4] wb) => (float[?,?,?] y)
                      <float e = {0.01}, float two = {2}> {
                      m = ReduceMean <axes = [-1]> (x)  d = Sub(x, m)  q = Pow(d, two)
                      v = ReduceMean <axes = [-1]> (q)  p = Add(v, e)  r = Sqrt(p)  n = Div(d, r)
                      s = Mul(n, w)  y = Add(s, wb) })",
                 "LayerNormalization Mul Add"},
                {R"(g (float[n,4,4] x, float[4] w, float[4,1] wb) => (float[?,?,?] y)
                      <float e = {0.01}, float two = {2}> {
                      m = ReduceMean <axes = [-1]> (x)  d = Sub(x, m)  q = Pow(d, two)
                      v = ReduceMean <axes = [-1]> (q)  p = Add(v, e)  r = Sqrt(p)  n = Div(d, r)
                      s = Mul(n, w)  y = Add(s, wb) })",
                 "LayerNormalization Add"},
                {R"(g (float[n,4,m] x) => (float[?,?,?] y) <float e = {0.01}, float two = {2}> {
                      m = ReduceMean <axes = [-1]> (x)  d = Sub(x, m)  q = Pow(d, two)
                      v = ReduceMean <axes = [-1]> (q)  p = Add(v, e)  r = Sqrt(p)  n = Div(d, r)
                      y = Relu(n) })",
                 "InstanceNormalization Relu"},
            },
            {.tolerance = 1e-5, .dynamic_size = 3});
}

TEST(FuseDecomposed, NearlyLayerNormalization) {
  ExpectAll(
      "fuse_decomposed",
      {
          {AtOpset(16, R"(g (float[n,4,4] x, float[4] w, float[4] wb) => (float[?,?,?] y)
                      <float e = {0.01}, float two = {2}> {
                      m = ReduceMean <axes = [-1]> (x)  d = Sub(x, m)  q = Pow(d, two)
                      v = ReduceMean <axes = [-1]> (q)  p = Add(v, e)  r = Sqrt(p)  n = Div(d, r)
                      s = Mul(n, w)  y = Add(s, wb) })"),
           kStays},
          {R"(g (float[n,4,4] x, float[4] w, float[4] wb) => (float[?,?,?] y) <float e = {0.01},
                float two = {2}> {
                m = ReduceMean <axes = [1]> (x)  d = Sub(x, m)  q = Pow(d, two)
                v = ReduceMean <axes = [1]> (q)  p = Add(v, e)  r = Sqrt(p)  n = Div(d, r)
                s = Mul(n, w)  y = Add(s, wb) })",
           kStays},
          {R"(g (float[n,4,4] x, float[4] w, float[4] wb) => (float[?,?,?] y) <float e = {0.01},
                float two = {2}> {
                m = ReduceMean <axes = [-1]> (x)  d = Sub(x, m)  q = Pow(d, two)
                v = ReduceMean <axes = [1,2]> (q)  p = Add(v, e)  r = Sqrt(p)  n = Div(d, r)
                s = Mul(n, w)  y = Add(s, wb) })",
           kStays},
          {R"(g (float[n,4,4] x, float[4] w, float[4] wb) => (float[?,?,?] y) <float e = {0.01}> {
                m = ReduceMean <axes = [-1]> (x)  d = Sub(x, m)  q = Abs(d)
                v = ReduceMean <axes = [-1]> (q)  p = Add(v, e)  r = Sqrt(p)  n = Div(d, r)
                s = Mul(n, w)  y = Add(s, wb) })",
           kStays},
          {R"(g (float[n,4,4] x, float[4] w, float[4] wb) => (float[?,?,?] y, float[?,?,?] d)
                <float e = {0.01}, float two = {2}> {
                m = ReduceMean <axes = [-1]> (x)  d = Sub(x, m)  q = Pow(d, two)
                v = ReduceMean <axes = [-1]> (q)  p = Add(v, e)  r = Sqrt(p)  n = Div(d, r)
                s = Mul(n, w)  y = Add(s, wb) })",
           kStays},
          {R"(g (float[n,4,4] x) => (float[?,?,?] y) <float e = {0.01}, float two = {2}> {
                m = ReduceMean <axes = [-1]> (x)  d = Sub(x, m)  q = Pow(d, two)
                v = ReduceMean <axes = [-1]> (q)  p = Add(v, e)  r = Sqrt(p)  n = Div(d, r)
                y = Add(n, m) })",
           kStays},
          {R"(g (float[n,k,m] x) => (float[?,?,?] y) <float e = {0.01}, float two = {2}> {
                m = ReduceMean <axes = [-1]> (x)  d = Sub(x, m)  q = Pow(d, two)
                v = ReduceMean <axes = [-1]> (q)  p = Add(v, e)  r = Sqrt(p)  n = Div(d, r)
                y = Relu(n) })",
           kStays},
          {R"(g (float[n,4,0] x) => (float[?,?,?] y) <float e = {0.01}, float two = {2}> {
                m = ReduceMean <axes = [-1]> (x)  d = Sub(x, m)  q = Pow(d, two)
                v = ReduceMean <axes = [-1]> (q)  p = Add(v, e)  r = Sqrt(p)  n = Div(d, r)
                y = Relu(n) })",
           kStays},
      },
      {.tolerance = 1e-5});
}

TEST(FuseDecomposed, Gelu) {
  ExpectAll(
      "fuse_decomposed",
      {
          {AtOpset(20,
                   R"(g (float[n] x) => (float[n] y) <float r = {1.4142135}, float one = {1},
                      float half = {0.5}> {
                      d = Div(x, r)  e = Erf(d)  p = Add(e, one)  h = Mul(x, p)
                      y = Mul(h, half) })"),
           "Gelu"},
          {AtOpset(20,
                   R"(g (float[n] x) => (float[n] y) <float r = {1.4142135}, float one = {1},
                      float half = {0.5}> {
                      d = Div(x, r)  e = Erf(d)  p = Add(e, one)  h = Mul(half, x)
                      y = Mul(p, h) })"),
           "Gelu"},
          {AtOpset(20,
                   R"(g (float[n] x) => (float[n] y) <float three = {3}, float a = {0.044715},
                      float b = {0.7978846}, float one = {1}, float half = {0.5}> {
                      c = Pow(x, three)  d = Mul(a, c)  e = Add(x, d)  f = Mul(e, b)  t = Tanh(f)
                      p = Add(t, one)  h = Mul(x, half)  y = Mul(h, p) })"),
           "Gelu"},
          {AtOpset(19,
                   R"(g (float[n] x) => (float[n] y) <float r = {1.4142135}, float one = {1},
                      float half = {0.5}> {
                      d = Div(x, r)  e = Erf(d)  p = Add(e, one)  h = Mul(x, p)
                      y = Mul(h, half) })"),
           kStays},
          {AtOpset(20,
                   R"(g (float[n] x) => (float[n] y) <float r = {1.414}, float one = {1},
                      float half = {0.5}> {
                      d = Div(x, r)  e = Erf(d)  p = Add(e, one)  h = Mul(x, p)
                      y = Mul(h, half) })"),
           kStays},
          {AtOpset(20,
                   R"(g (float[n] x) => (float[n] y) <float r = {1.4142135}, float one = {1},
                      float half = {0.5}> {
                      d = Div(x, r)  e = Erf(d)  p = Add(e, one)  h = Mul(d, p)
                      y = Mul(h, half) })"),
           kStays},
          {AtOpset(20,
                   R"(g (float[n] x) => (float[n] y, float[n] p) <float r = {1.4142135},
                      float one = {1}, float half = {0.5}> {
                      d = Div(x, r)  e = Erf(d)  p = Add(e, one)  h = Mul(x, p)
                      y = Mul(h, half) })"),
           kStays},
          {AtOpset(20, R"(g (float[n] x) => (float[1,n] y) <float r = {1.4142135}, float one = {1},
                      float[1,1] half = {0.5}> {
                      d = Div(x, r)  e = Erf(d)  p = Add(e, one)  h = Mul(x, p)
                      y = Mul(h, half) })"),
           kStays},
      },
      {.tolerance = 1e-5});
}

TEST(FuseDecomposed, HardSwish) {
  ExpectAll(
      "fuse_decomposed",
      {
          {R"(g (float[n] x) => (float[n] y) <float three = {3}, float zero = {0},
                float six = {6}> {
                a = Add(x, three)  c = Clip(a, zero, six)  m = Mul(x, c)  y = Div(m, six) })",
           "HardSwish"},
          {R"(g (float[n] x) => (float[n] y) {
                g = HardSigmoid <alpha = 0.16666667> (x)  y = Mul(g, x) })",
           "HardSwish"},
          {AtOpset(13,
                   R"(g (float[n] x) => (float[n] y) <float three = {3}, float zero = {0},
                      float six = {6}> {
                      a = Add(x, three)  c = Clip(a, zero, six)  m = Mul(x, c)  y = Div(m, six) })"),
           kStays},
          {R"(g (float[n] x) => (float[n] y) <float three = {3}, float zero = {0}, float six = {6},
                float five = {5}> {
                a = Add(x, three)  c = Clip(a, zero, five)  m = Mul(x, c)  y = Div(m, six) })",
           kStays},
          {R"(g (float[n] x) => (float[n] y) { g = HardSigmoid(x)  y = Mul(g, x) })", kStays},
      },
      {.tolerance = 1e-5});
}

TEST(FuseDecomposed, FindsRmsNormalizationFromOpset23) {
  const auto norm = [](int opset, std::string_view end) {
    return AtOpset(opset, absl::StrCat(R"(g (float[n,8] x, float[8] w) => (float[n,8] y)
        <float two = {2}, float e = {0.001}, int64[1] last = {-1}> {
        p = Pow(x, two)  m = ReduceMean(p, last)  a = Add(m, e)  r = Sqrt(a) )",
                                       end, " y = Mul(w, u) }"));
  };
  ExpectAll("fuse_decomposed",
            {{norm(23, "u = Div(x, r)"), "RMSNormalization"},
             {norm(23, "i = Reciprocal(r)  u = Mul(x, i)"), "RMSNormalization"},
             {norm(22, "u = Div(x, r)"), kStays}},
            {.tolerance = 1e-6});
}

TEST(FuseDecomposed, FindsLogSoftmax) {
  const std::string text =
      "g (float[2,3,4] x) => (float[2,3,4] y) { s = Softmax <axis = 1> (x)  y = Log(s) }";
  ExpectAll("fuse_decomposed", {{text, "LogSoftmax"}, {AtOpset(11, text), "LogSoftmax"}},
            {.tolerance = 1e-6});
}

}  // namespace
}  // namespace onnxmill
