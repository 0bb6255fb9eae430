#include "engine/rewrite/pattern.h"

#include <random>

#include "tests/support/models.h"
#include "tests/support/status.h"

namespace onnxmill {
namespace {

// The names of the first way in which the node that makes y matches; or "no".
std::string Bound(std::string_view pattern, std::string_view nodes) {
  const Model model =
      ModelOf(absl::StrCat("g (float[2] p, float[2] q) => (y) <float two = {2}> {", nodes, "}"));
  ConstantReader reader;
  const Analysis analysis = Analysis::OfModel(model, reader);
  std::string names = "no";
  Must(Pattern::Parse(pattern))
      .Match(*ValueNamed(model, "y").producer(), analysis, [&](const Bindings& bindings) {
        names.clear();
        for (const auto& [name, value] : bindings) {
          absl::StrAppend(&names, name, "=", value->name(), " ");
        }
        return true;
      });
  return names;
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
  EXPECT_EQ(Bound("Relu(Neg(a))", kNodes), "no");
  EXPECT_EQ(Bound("Relu(Neg*(a))", kNodes), "a=p ");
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
           {"Neg?(a)", "an operator as its outermost part"},
           {"", "a name"}}) {
    EXPECT_THAT(Pattern::Parse(text), Fails(Reason::kInternal, "needs " + need)) << text;
  }
}

TEST(Pattern, ParsesOrRefusesAnyText) {
  static constexpr std::array kPieces = {"Neg(", "Mul(", "Mul", "a", "2", ")", ")", ",",
                                         "|",    "{",    "}",   "=", "?", "*", "#", " "};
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
