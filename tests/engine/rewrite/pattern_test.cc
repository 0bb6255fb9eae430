#include "engine/rewrite/pattern.h"

#include <random>

#include "tests/support/models.h"
#include "tests/support/status.h"

namespace onnxmill {
namespace {

// The names of the first way in which the node that makes y matches; or "no", with any reason.
std::string Bound(std::string_view pattern, std::string_view nodes) {
  const Model model = ModelOf(absl::StrCat(
      "g (float[2] p, float[2] q, float[2,2] m) => (y) <float two = {2}> {", nodes, "}"));
  ConstantReader reader;
  const Analysis analysis = Analysis::OfModel(model, reader);
  std::string names = "no";
  std::string near_miss;
  Must(Pattern::Parse(pattern, {.parts = {{"square", "{Pow(a, 2) | Mul(a, a)}"}}}))
      .Match(
          *ValueNamed(model, "y").producer(), analysis,
          [&](const Bindings& bindings) {
            names.clear();
            for (const auto& [name, value] : bindings) {
              absl::StrAppend(&names, name, "=", value->name(), " ");
            }
            return true;
          },
          &near_miss);
  return names == "no" && !near_miss.empty() ? "no: " + near_miss : names;
}

TEST(Pattern, NeedsNoSpaces) {
  EXPECT_EQ(Bound("Sub(a,b)", "y = Sub(p, q)"), "a=p b=q ");
  EXPECT_EQ(Bound(" Sub ( a ,\n b ) ", "y = Sub(p, q)"), "a=p b=q ");
}

TEST(Pattern, SwapsInputsOnlyIfTheOperatorCommutes) {
  EXPECT_EQ(Bound("Mul|Div(a, 2)", "y = Mul(two, p)"), "a=p ");
  EXPECT_EQ(Bound("Mul|Div(a, 2)", "y = Div(two, p)"), "no");
}

TEST(Pattern, TriesEachAlternativeAndForgetsTheNamesOfOneThatFails) {
  static constexpr std::string_view kSquare = "Neg({Pow(base, 2) | Mul(other, 2) | Mul(a, a)})";
  EXPECT_EQ(Bound(kSquare, "s = Pow(p, two)  y = Neg(s)"), "base=p ");
  EXPECT_EQ(Bound(kSquare, "s = Mul(p, p)  y = Neg(s)"), "a=p ");
  EXPECT_EQ(Bound(kSquare, "s = Mul(p, q)  y = Neg(s)"), "no");
}

TEST(Pattern, TakesAnOptionalPartIfItIsThere) {
  static constexpr std::string_view kBiased = "Add?(r=Relu(Neg?(a)), bias)";
  EXPECT_EQ(Bound(kBiased, "n = Neg(p)  t = Relu(n)  y = Add(q, t)"), "r=t a=p bias=q ");
  EXPECT_EQ(Bound(kBiased, "y = Relu(p)"), "r=y a=p ");
  EXPECT_EQ(Bound(kBiased, "y = Add(p, q)"), "no");
}

TEST(Pattern, TakesThreeFactorsInAnyGrouping) {
  for (const char* nodes : {"t = Mul(p, two)  y = Mul(t, n)", "t = Mul(n, p)  y = Mul(two, t)",
                            "t = Mul(two, n)  y = Mul(t, p)"}) {
    EXPECT_THAT(Bound("Mul(a, 2, Neg(b))", absl::StrCat("n = Neg(q)  ", nodes)),
                ::testing::AnyOf("a=p b=q ", "b=q a=p "));
  }
}

TEST(Pattern, RefusesAnInnerNodeThatOthersReadUnlessItIsStarred) {
  static constexpr std::string_view kNodes = "n = Neg(p)  z = Abs(n)  y = Relu(n)";
  EXPECT_EQ(Bound("Relu(Neg(a))", kNodes), "no: a value inside it is needed elsewhere too");
  EXPECT_EQ(Bound("Relu(Neg*(a))", kNodes), "a=p ");
}

TEST(Pattern, StopsAtAnAttributeThatItDoesNotListUnlessThatHasItsDefault) {
  EXPECT_EQ(Bound("Gemm(a)", "y = Gemm <transB = 0, alpha = 1.0> (m, m)"), "a=m ");
  static constexpr std::string_view kTurned = "g = Gemm <transB = 1> (m, m)  y = Neg(g)";
  EXPECT_EQ(Bound("Neg(Gemm<alpha>(a))", kTurned), "no: its Gemm sets \"transB\"");
  EXPECT_EQ(Bound("Neg(Gemm<alpha, transB>(a))", kTurned), "a=m ");
  EXPECT_EQ(Bound("Neg(Gemm<*>(a))", kTurned), "a=m ");
  EXPECT_EQ(Bound("Neg(Any(a))", kTurned), "a=m ");
}

TEST(Pattern, MatchesTheValueOfAnAttributeHoweverItIsSpelled) {
  for (const auto& [pattern, node, matches] :
       std::vector<std::tuple<std::string, std::string, bool>>{
           {"Transpose<perm=[1,0]>(a)", "Transpose(m)", true},
           {"Transpose<perm=[1,0]>(a)", "Transpose <perm = [0,1]> (m)", false},
           {"Softmax<axis=1>(a)", "Softmax(m)", true},
           {"Softmax<axis=-1>(a)", "Softmax <axis = 1> (m)", true},
           {"Softmax<axis=-1>(a)", "Softmax <axis = 0> (m)", false},
           {"HardSigmoid<alpha=0.16666667>(a)", "HardSigmoid <alpha = 0.166667> (m)", true},
           {"HardSigmoid<alpha=0.16666667>(a)", "HardSigmoid(m)", false},
           {"ReduceMean<axes=[0,1]>(a)", "ReduceMean <axes = [0,1]> (m)", true},
           {"ReduceMean<axes=[0]>(a)", "ReduceMean(m)", false},
           {"IsInf<detect_negative=1>(a)", "IsInf(m)", true},
           {"DepthToSpace<mode=DCR, blocksize>(a)", "DepthToSpace <blocksize = 1> (m)", true},
           {"DepthToSpace<mode=CRD, blocksize>(a)", "DepthToSpace <blocksize = 1> (m)", false}}) {
    EXPECT_EQ(Bound(pattern, "y = " + node), matches ? "a=m " : "no") << pattern << " " << node;
  }
}

TEST(Pattern, TakesAPartThatWasDefinedWithTheNamesInIt) {
  EXPECT_EQ(Bound("Sub(s=$square, a)", "t = Mul(p, p)  y = Sub(t, p)"), "s=t a=p ");
  EXPECT_EQ(Bound("Sub($square, a)", "t = Mul(p, p)  y = Sub(t, q)"), "no");
}

TEST(Pattern, SaysWhatIsWrongWithItsText) {
  for (const auto& [text, need] : std::vector<std::pair<std::string, std::string>>{
           {"Mull(a)", "a known operator in place of \"Mull\""},
           {"Mul(a b)", ", or ), at column 7"},
           {"Mul(a,", "a name, a number or an operator"},
           {"Mul(a))", "its end"},
           {"Mul(a, 2x)", "a number"},
           {"Mul({a, b})", "| or }"},
           {"Mul(a=b)", "an operator after ="},
           {"Mul", "("},
           {"Neg($cube)", "the name of a part"},
           {"Gemm<>(a)", "the name of an attribute"},
           {"Gemm<alpha(a)", ", or >"},
           {"Transpose<perm=[1,x]>(a)", "a number"},
           {"Neg?(a)", "an operator as its outermost part"},
           {"", "a name"}}) {
    EXPECT_THAT(Pattern::Parse(text), Fails(Reason::kInternal, "needs " + need)) << text;
  }
}

TEST(Pattern, ParsesOrRefusesAnyText) {
  static constexpr std::array kPieces = {"Neg(", "Mul(", "Mul", "a", "2", ")", ")",
                                         ",",    "|",    "{",   "}", "=", "?", "*",
                                         "#",    " ",    "<",   ">", "[", "]", "$"};
  std::mt19937 random(1);
  int parsed = 0;
  for (int round = 0; round < 5000; ++round) {
    std::string text;
    for (size_t i = random() % 8; i > 0; --i) text += kPieces[random() % kPieces.size()];
    if (!Pattern::Parse(text).ok()) continue;
    EXPECT_EQ(std::ranges::count(text, '('), std::ranges::count(text, ')')) << text;
    ++parsed;
  }
  EXPECT_GT(parsed, 0);
}

}  // namespace
}  // namespace onnxmill
