#include "tests/passes/simplify/cases.h"

namespace onnxmill {
namespace {

TEST(ResolveSequences, TurnsThoseOfKnownLengthIntoTensors) {
  ExpectAll(
      "resolve_sequences",
      {
          {R"(g (float[n,7] x) => (float[n,3] y, float[n,1] z) <int64 three = {3}, int64 one = {1}, int64 last = {-1}> {
            s = SplitToSequence <axis = 1> (x, three)  y = SequenceAt(s, one)  z = SequenceAt(s, last) })",
           "Split"},
          {AtOpset(11, R"(g (float[2,n] x) => (float[n] y) <int64 one = {1}> {
            s = SplitToSequence <keepdims = 0> (x)  y = SequenceAt(s, one) })"),
           "Split Squeeze"},
          {R"(g (float[2] a, float[2] b) => (float[2,2] y) <int64 front = {0}> {
            e = SequenceEmpty()  f = SequenceInsert(e, a)  s = SequenceInsert(f, b, front)
            y = ConcatFromSequence <axis = -1, new_axis = 1> (s) })",
           "Unsqueeze Unsqueeze Concat"},
          {R"(g (float[2] a, float[3] b) => (float[5] y, int64 m) {
            s = SequenceConstruct(a, b, a)  t = SequenceErase(s)  y = ConcatFromSequence <axis = 0> (t)
            n = SequenceLength(t)  m = Neg(n) })",
           "Concat Neg"},
      });
}

TEST(ResolveSequences, KeepsTheOthers) {
  ExpectAll("resolve_sequences",
            {
                {"g (float[n] x) => (float[1] y) <int64 at = {0}> { s = SplitToSequence(x)  y = "
                 "SequenceAt(s, at) }",
                 kStays},
                {"g (float[9] x, int64 at) => (float[1] y) { s = SplitToSequence(x)  y = "
                 "SequenceAt(s, at) }",
                 kStays},
                {"g (float[3] x) => (seq(float[1]) s) { s = SplitToSequence(x) }", kStays},
            });
}

}  // namespace
}  // namespace onnxmill
