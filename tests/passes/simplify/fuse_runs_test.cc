#include "tests/passes/simplify/cases.h"

namespace onnxmill {
namespace {

TEST(FuseRuns, Transposes) {
  ExpectAll("fuse_runs",
            {
                {R"(g (float[n,3,4] x) => (float[?,?,?] y) {
                      a = Transpose <perm = [1,2,0]> (x)  y = Transpose <perm = [0,2,1]> (a) })",
                 "Transpose"},
                {R"(g (float[n,3,4] x) => (float[?,?,?] y) { a = Transpose(x)  y = Transpose(a) })",
                 "Identity"},
                {R"(g (float[n,3,4] x) => (float[?,?,?] y, float[?,?,?] a) {
                      a = Transpose <perm = [1,2,0]> (x)  y = Transpose(a) })",
                 "Transpose Transpose"},
            });
}

TEST(FuseRuns, Reshapes) {
  ExpectAll(
      "fuse_runs",
      {
          {R"(g (float[n,3,4] x) => (float[?,?] y) <int64[2] s = {-1,6}> {
                a = Flatten(x)  y = Reshape(a, s) })",
           "Reshape"},
          {R"(g (float[n,3,4] x) => (float[?,?,?] y) <int64[2] s = {0,12}, int64[3] t = {0,2,6}> {
                a = Reshape(x, s)  y = Reshape(a, t) })",
           "Reshape"},
          {R"(g (float[n,3,4] x) => (float[?,?,?] y) <int64[2] s = {-1,4}, int64[3] t = {0,2,2}> {
                a = Reshape(x, s)  y = Reshape(a, t) })",
           "Reshape"},
          {R"(g (float[n,m] x) => (float[?,?,?,?] y) <int64[1] s = {0}, int64[1] t = {-1}> {
                a = Unsqueeze(x, s)  y = Unsqueeze(a, t) })",
           "Unsqueeze"},
          {AtOpset(11,
                   R"(g (float[1,n,1] x) => (float[?] y) {
                      a = Squeeze <axes = [0]> (x)  y = Squeeze <axes = [1]> (a) })"),
           "Squeeze"},
          {R"(g (float[n,3,4] x) => (float[?,?,?,?] y) <int64[1] s = {1}> {
                a = Unsqueeze(x, s)  y = Transpose <perm = [1,0,2,3]> (a) })",
           "Unsqueeze"},
          {R"(g (float[n,3,4] x) => (float[?,?,?,?] y) <int64[1] s = {1}> {
                a = Unsqueeze(x, s)  y = Transpose <perm = [0,1,3,2]> (a) })",
           kStays},
          {R"(g (float[n,m,4] x) => (float[?,?,?] y) <int64[1] s = {0}, int64[3] t = {0,0,-1}> {
                a = Unsqueeze(x, s)  y = Reshape(a, t) })",
           kStays},
          {R"(g (float[0,2,3] x) => (float[?,?,?] y) <int64[1] s = {0}, int64[3] t = {0,0,6}> {
                a = Unsqueeze(x, s)  y = Reshape(a, t) })",
           "Reshape"},
      });
}

TEST(FuseRuns, Slices) {
  ExpectAll("fuse_runs",
            {
                {R"(g (float[n,3,4] x) => (float[?,?,?] y) <int64[1] s = {1}, int64[1] e = {3},
                      int64[1] p = {1}, int64[1] q = {-1}> {
                      a = Slice(x, s, e, p)  y = Slice(a, s, e, q) })",
                 "Slice"},
                {R"(g (float[n,3,4] x) => (float[?,?,?] y) <int64[1] s = {1},
                      int64[1] e = {9223372036854775807}, int64[1] p = {2}> {
                      a = Slice(x, s, e, p)  y = Slice(a, s, e, p, p) })",
                 "Slice"},
                {AtOpset(9,
                         R"(g (float[n,3,4] x) => (float[?,?,?] y) {
                      a = Slice <starts = [1], ends = [3], axes = [2]> (x)
                      y = Slice <starts = [1], ends = [9], axes = [2]> (a) })"),
                 "Slice"},
                {R"(g (float[n,3,4] x) => (float[?,?,?] y) <int64[1] s = {0}, int64[1] e = {-1}> {
                      a = Slice(x, s, e)  y = Slice(a, s, e) })",
                 kStays},
                {R"(g (float[n,3,4] x) => (float[?,?,?] y) <int64[1] s = {0}, int64[1] e = {4},
                      int64[1] p = {2}> {
                      a = Slice(x, s, e, p, p)  y = Slice(a, s, p, p) })",
                 kStays},
            });
}

TEST(FuseRuns, Concats) {
  ExpectAll("fuse_runs", {
                             {R"(g (float[n,3,4] x) => (float[?,?,?] y) {
                      a = Concat <axis = -1> (x, x)  y = Concat <axis = 2> (x, a) })",
                              "Concat"},
                             {R"(g (float[n,3,4] x) => (float[?,?,?] y) {
                      a = Concat <axis = 1> (x, x)  y = Concat <axis = 2> (a, a) })",
                              kStays},
                             {R"(g (float[n,3,4] x) => (float[?,?,?] y, float[?,?,?] a) {
                      a = Concat <axis = 1> (x, x)  y = Concat <axis = 1> (a, x) })",
                              kStays},
                         });
}

TEST(FuseRuns, Casts) {
  ExpectAll(
      "fuse_runs",
      {
          {R"(g (float[4] x) => (float[4] y) { a = Cast <to = 11> (x)  y = Cast <to = 1> (a) })",
           "Identity"},
          {R"(g (int32[4] x) => (float[4] y) { a = Cast <to = 7> (x)  y = Cast <to = 1> (a) })",
           "Cast"},
          {R"(g (bool[4] x) => (int64[4] y) { a = Cast <to = 1> (x)  y = Cast <to = 7> (a) })",
           "Cast"},
          {R"(g (float[4] x) => (float[4] y) { a = Cast <to = 10> (x)  y = Cast <to = 1> (a) })",
           kStays},
          {R"(g (float[4] x) => (float[4] y) { a = Cast <to = 7> (x)  y = Cast <to = 1> (a) })",
           kStays},
          {R"(g (int32[4] x) => (int32[4] y) { a = Cast <to = 1> (x)  y = Cast <to = 6> (a) })",
           kStays},
          {R"(g (int8[4] x) => (int32[4] y) { a = Cast <to = 2> (x)  y = Cast <to = 6> (a) })",
           kStays},
          {R"(g (int64[4] x) => (int64[4] y) { a = Cast <to = 6> (x)  y = Cast <to = 7> (a) })",
           kStays},
          {R"(g (int32[4] x) => (int8[4] y) { a = Cast <to = 11> (x)  y = Cast <to = 3> (a) })",
           kStays},
      });
}

TEST(FuseRuns, LetsAReductionKeepTheAxesThatAreUnsqueezed) {
  const auto reduced = [](std::string_view axes) {
    return absl::StrCat("g (float[n,3,4] x) => (float[?,?,?] y) <int64[1] a = {", axes,
                        "}> { r = ReduceMax <axes = [2], keepdims = 0> (x)  y = Unsqueeze(r, a) }");
  };
  ExpectAll("fuse_runs", {{reduced("-1"), "ReduceMax"}, {reduced("1"), kStays}});
}

}  // namespace
}  // namespace onnxmill
