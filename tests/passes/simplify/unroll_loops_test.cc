#include "tests/passes/simplify/cases.h"

namespace onnxmill {
namespace {

std::string LoopOf(int trips, std::string_view nodes) {
  return absl::StrCat("g (float[2] x) => (float[2] y, float[?,2] all) <int64 n = {", trips,
                      R"(}, bool go = {1}> {
      y, all = Loop(n, go, x) <body = b (int64 i, bool c, float[2] v) => (bool d, float[2] u, float[2] s) {)",
                      nodes, "}> }");
}

TEST(UnrollLoops, CopiesTheBodyForEachTrip) {
  ExpectAll("unroll_loops",
            {
                {LoopOf(2, "d = Identity(c)  f = Cast <to = 1> (i)  u = Add(v, f)  s = Mul(u, x)"),
                 "Cast Add Mul Unsqueeze Cast Add Mul Unsqueeze Concat"},
                {LoopOf(1,
                        "d = Constant <value = bool {1}> ()  k = Constant <value_float = 2.0> ()  "
                        "u = Mul(v, k)  s = Neg(v)"),
                 "Mul Neg Unsqueeze Concat"},
            });
}

TEST(UnrollLoops, KeepsOneThatIsLongOrMayStopEarly) {
  ExpectAll("unroll_loops",
            {
                {LoopOf(9, "d = Identity(c)  u = Neg(v)  s = Abs(v)"), kStays},
                {LoopOf(3, "d = Not(c)  u = Neg(v)  s = Abs(v)"), kStays},
                {LoopOf(2, "d = Identity(c)  u = RandomUniformLike <seed = 1.0> (v)  s = Abs(v)"),
                 kStays},
            });
}

}  // namespace
}  // namespace onnxmill
