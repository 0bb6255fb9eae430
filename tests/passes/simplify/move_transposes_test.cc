#include "tests/passes/simplify/cases.h"

namespace onnxmill {
namespace {

// The nodes make b from a, in the other layout.
std::string BetweenTransposes(std::string_view nodes, std::string_view back = "[0,3,1,2]") {
  return absl::StrCat(
      "g (float[n,2,3,4] x, float[n,2,3,4] z, float[n,3,4,2] other, float[2] w) => (float[?,?,?,?] "
      "y) {"
      " a = Transpose <perm = [0,2,3,1]> (x) ",
      nodes, " y = Transpose <perm = ", back, "> (b) }");
}

TEST(MoveTransposes, CancelsThemAcrossElementwiseOperators) {
  ExpectAll(
      "move_transposes, fold_constants",
      {
          {BetweenTransposes("b = LeakyRelu(a)"), "LeakyRelu"},
          {BetweenTransposes("c = Add(a, w)  s = Sigmoid(c)  b = Mul(c, s)"), "Add Sigmoid Mul"},
          {BetweenTransposes("c = Transpose <perm = [0,2,3,1]> (z)  b = Sub(a, c)"), "Sub"},
      });
}

TEST(MoveTransposes, NeverAddsOne) {
  ExpectAll("move_transposes", {
                                   {BetweenTransposes("b = Add(a, w)", "[0,2,3,1]"), kStays},
                                   {BetweenTransposes("c = Add(a, w)  b = Add(c, other)"), kStays},
                                   {BetweenTransposes("c = Add(a, w)  b = Softmax(c)"), kStays},
                                   {"g (float[2,3] x) => (float[2,3] y, float[3,2] b) { a = "
                                    "Transpose(x)  b = Relu(a)  y = Transpose(b) }",
                                    kStays},
                               });
}

}  // namespace
}  // namespace onnxmill
