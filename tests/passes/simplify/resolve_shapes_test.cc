#include "tests/passes/simplify/cases.h"

namespace onnxmill {
namespace {

TEST(ResolveShapes, ResolvesWhatIsKnown) {
  ExpectAll(
      "resolve_shapes",
      {
          {R"(g (float[n,3] x) => (int64 y) <int64 i = {-1}> { s = Shape(x)  y = Gather(s, i) })",
           ""},
          {R"(g (float[2,3] x) => (int64 y) { y = Size(x) })", ""},
          {R"(g (float[n,3] x) => (int64[1] y) {
                c = Concat <axis = 1> (x, x)  y = Shape <start = 1> (c) })",
           ""},
          {R"(g (float[n,3] x) => (int64 y) <int64 i = {0}> {
                s = Shape(x)  n = Gather(s, i)  z = Size(x)  y = Div(z, n) })",
           ""},
          {R"(g (float[n,3] x) => (bool[2] y) <int64[2] k = {-1,3}> {
                s = Shape(x)  y = Equal(s, k) })",
           ""},
          {R"(g (float[n,3] x, double[n] d) => (double[n,3] y) { y = CastLike(x, d) })", "Cast"},
      });
}

// A graph that makes y of x[n,m,6]. Its `nodes` may read n and m, as lists, and the `constant`.
std::string Reshaping(std::string_view dims, std::string_view constant, std::string_view nodes) {
  return absl::StrCat("g (float[n,m,6] x) => (float[", dims, "] y) <", constant, R"(,
      int64[1] zero = {0}, int64[1] one = {1}, int64[1] two = {2}> {
      s = Shape(x)  n = Slice(s, zero, one)  m = Slice(s, one, two)  )",
                      nodes, " }");
}

TEST(ResolveShapes, MakesTargetsConstant) {
  ExpectAll("resolve_shapes",
            {
                {Reshaping("n,m,2,3", "int64[2] k = {2,3}",
                           "t = Concat <axis = 0> (n, m, k)  y = Reshape (x, t)"),
                 "Reshape"},
                {Reshaping("n,m,2,3", "int64[2] k = {2,3}",
                           "t = Concat <axis = 0> (n, m, k)  y = Reshape <allowzero = 1> (x, t)"),
                 "Reshape"},
                {Reshaping("n,m,?,3", "int64[2] k = {-1,3}",
                           "t = Concat <axis = 0> (n, m, k)  y = Reshape (x, t)"),
                 "Reshape"},
                {Reshaping("?,6", "int64[1] k = {6}",
                           "p = Mul(n, m)  t = Concat <axis = 0> (p, k)  y = Reshape(x, t)"),
                 "Reshape"},
                {R"(g (float[n,1] x) => (float[n,4] y) <int64[1] k = {4}> {
                      n = Shape <end = 1> (x)  t = Concat <axis = 0> (n, k)  y = Expand(x, t) })",
                 "Expand"},
            },
            {.dynamic_size = 3});
}

TEST(ResolveShapes, HoldsForEmptyInputs) {
  ExpectAll(
      "resolve_shapes",
      {
          {Reshaping("n,m,2,3", "int64[2] k = {2,3}",
                     "t = Concat <axis = 0> (n, m, k)  y = Reshape (x, t)"),
           "Reshape"},
          {Reshaping(
               "n,?", "int64[1] k = {6}",
               "p = Mul(m, k)  t = Concat <axis = 0> (n, p)  y = Reshape <allowzero = 1> (x, t)"),
           kStays},
      },
      {.dynamic_size = 0});
}

TEST(ResolveShapes, ComputesEachSizeOnce) {
  ExpectAll("resolve_shapes(trust_dim_names)",
            {
                {R"(g (float[n,3] x, float[n,5] z) => (int64[2] y) <int64 i = {0},
                      int64[1] a = {0}> {
                      s = Shape(x)  n = Gather(s, i)  p = Unsqueeze(n, a)  r = Relu(z)
                      q = Shape <end = 1> (r)  y = Concat <axis = 0> (p, q) })",
                 "Shape Gather Concat"},
            });
}

TEST(ResolveShapes, KeepsWhatDependsOnTheInput) {
  ExpectAll("resolve_shapes",
            {
                {Reshaping("m,n,6", "int64[1] k = {6}",
                           "t = Concat <axis = 0> (m, n, k)  y = Reshape (x, t)"),
                 kStays},
                {R"(g (float[n,3] x) => (int64[2] y) { y = Shape(x) })", kStays},
                {R"(g (float[?] x, float[?] z) => (int64[1] y) {
                      a = Shape(x)  b = Shape(z)  y = Add(a, b) })",
                 kStays},
                {R"(g (float[None] x, float[None] z) => (int64[1] y) {
                      a = Shape(x)  b = Shape(z)  y = Add(a, b) })",
                 kStays},
                {R"(g (float[n] x, float[m] z) => (float[?] y) { s = Shape(z)  y = Expand(x, s) })",
                 kStays},
                {R"(g (float[n] x) => (int64[1] y) <int64[1] s = {0}, int64[1] e = {2}> {
                      c = Slice(x, s, e)  y = Shape(c) })",
                 kStays},
                {R"(g (float[6] x, int64[2] t) => (int64[2] y) <int64[2] t = {2,3}> {
                      r = Reshape(x, t)  y = Shape(r) })",
                 kStays},
                {R"(g (float[n,3] x) => (int64[2] y) <float[2,3] r> { r = Relu(x)  y = Shape(r) })",
                 kStays},
                {R"(g (float[1,1,2,2] x) => (int64[4] y) {
                      p = MaxPool <kernel_shape = [1,1], strides = [2,2], ceil_mode = 1> (x)
                      y = Shape(p) })",
                 kStays},
            });
}

TEST(ResolveShapes, CorrectsADeclaredShapeThatItProvesWrong) {
  EXPECT_THAT(RunPass("resolve_shapes", R"(
    g (float[6] x, float[2,3] z) => (float[5,3] y) { s = Shape(z)  y = Reshape(x, s) })",
                      {.same_outputs = false}),
              ::testing::AllOf(Counts("shapes_corrected", 1), Warns("It is now [2,3]")));
}

}  // namespace
}  // namespace onnxmill
