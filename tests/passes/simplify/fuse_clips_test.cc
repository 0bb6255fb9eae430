#include "tests/passes/simplify/cases.h"

namespace onnxmill {
namespace {

std::string Bounded(std::string_view nodes) {
  return absl::StrCat("g (float[n,9] x) => (float[n,9] y) <float lo = {-0.25}, float hi = {0.5}> {",
                      nodes, "}");
}

TEST(FuseClips, JoinsBounds) {
  ExpectAll("fuse_clips",
            {
                {Bounded("a = Min(x, hi)  y = Max(lo, a)"), "Clip"},
                {Bounded("a = Relu(x)  y = Min(a, hi)"), "Clip"},
                {Bounded("a = Clip(x, lo, hi)  y = Relu(a)"), "Clip"},
                {Bounded("a = Clip(x, , hi)  b = Clip(a, lo)  y = Min(b, hi)"), "Clip"},
                {Bounded("a = Max(x, lo)  y = Relu(a)"), "Relu"},
                {Bounded("a = Max(x, hi)  y = Relu(a)"), "Max"},
                {Bounded("a = Min(x, lo)  y = Min(a, hi)"), "Min"},
                {Bounded("a = Min(x, lo)  y = Max(a, hi)"), "Clip"},
                {AtOpset(10, Bounded("a = Clip <max = 0.5> (x)  y = Relu(a)")), "Clip"},
            });
}

TEST(FuseClips, KeepsWhatIsNoSingleBound) {
  ExpectAll(
      "fuse_clips",
      {
          {"g (float[9] x, float b) => (float[9] y) { a = Min(x, b)  y = Relu(a) }", kStays},
          {"g (float[2] x) => (float[2] y) <float[2] b = {0, 1}> { a = Min(x, b)  y = Relu(a) }",
           kStays},
          {"g (float[9] x) => (float[1,9] y) <float[1,1] b = {1}> { a = Min(x, b)  y = Relu(a) }",
           kStays},
          {"g (float[9] x) => (float[9] y, float[9] a) <float b = {1}> { a = Min(x, b)  y = "
           "Relu(a) }",
           kStays},
      });
}

}  // namespace
}  // namespace onnxmill
