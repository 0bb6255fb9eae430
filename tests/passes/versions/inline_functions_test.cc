#include "tests/support/pass_harness.h"

namespace onnxmill {
namespace {

using ::testing::ElementsAre;

std::string WithFunctions(std::string_view text) {
  return absl::StrCat(R"(<ir_version: 9, opset_import: ["" : 17, "local" : 1]>)", text);
}

TEST(InlineFunctions, AppliesDefaultsAtEveryLevel) {
  // Outer passes `a` on. Where its caller omits that, Inner's default has to apply.
  const PassRun run = RunPass("inline_functions", WithFunctions(R"(
    g (float[4] x) => (float[4] p, float[4] q, float[4] r) {
      p = local.Inner(x)
      q = local.Outer(x)
      r = local.Outer <a = 0.125> (x)
    }
    <domain: "local", opset_import: ["" : 17]> Inner <slope: float = 0.5> (v) => (w) { w = LeakyRelu <alpha: float = @slope> (v) }
    <domain: "local", opset_import: ["local" : 1]> Outer <a> (v) => (w) { w = local.Inner <slope: float = @a> (v) })"),
                              {.same_outputs = false});
  std::vector<float> slopes;
  for (const auto& node : run.model.graph().node()) slopes.push_back(node.attribute(0).f());
  EXPECT_THAT(slopes, ElementsAre(0.5F, 0.5F, 0.125F));
  EXPECT_EQ(run.model.functions_size(), 0);
  EXPECT_EQ(run.model.opset_import_size(), 1);
}

TEST(InlineFunctions, KeepsNamesApartInBranches) {
  const PassRun run = RunPass("inline_functions", WithFunctions(R"(
    g (bool c, float[4] t) => (float[4] y) {
      t__1 = local.F(c, t)
      y = If(c) <then_branch = a () => (u) { u = local.F(c, t__1) }, else_branch = b () => (e) { e = Neg(t) }>
    }
    <domain: "local", opset_import: ["" : 17]>
    F (k, v) => (w) {
      [named] t = Exp(v)
      w = If(k) <then_branch = a () => (u) { u = Add(t, v) }, else_branch = b () => (y) { y = Neg(t) }>
    })"));
  EXPECT_THAT(OpTypes(run.model.graph()), ElementsAre("Exp", "If", "If"));
}

TEST(InlineFunctions, BringsAlongAnImportThatOnlyTheFunctionHad) {
  const PassRun run = RunPass("inline_functions", WithFunctions(R"(
    g (float[4] x) => (float[4] y) { y = local.F(x) }
    <domain: "local", opset_import: ["com.microsoft" : 1]> F (v) => (w) { w = com.microsoft.Gelu(v) })"),
                              {.same_outputs = false});
  EXPECT_EQ(run.model.opset_import(1).domain(), "com.microsoft");
}

TEST(InlineFunctions, ConvertsAFunctionOfAnotherOpset) {
  EXPECT_THAT(RunPass("inline_functions", WithFunctions(R"(
    g (float[1, 4] x) => (float[4] y) { y = local.F(x) }
    <domain: "local", opset_import: ["" : 12]> F (v) => (w) { w = Squeeze <axes = [0]> (v) })"),
                      {.same_outputs = false}),
              Counts("constants_added", 1));
}

TEST(InlineFunctions, CopiesAnInputThatIsReturned) {
  const PassRun run = RunPass("inline_functions", WithFunctions(R"(
    g (float[4] x) => (float[4] y, float[4] z) { y, z = local.F(x) }
    <domain: "local", opset_import: ["" : 17]> F (v) => (w, v) { w = Neg(v) })"),
                              {.same_outputs = false});
  EXPECT_THAT(OpTypes(run.model.graph()), ElementsAre("Neg", "Identity"));
}

TEST(InlineFunctions, RefusesPastItsNodeLimit) {
  std::string text = "g (float[1] x) => (float[1] y) { y = local.F0(x) }";
  for (int i = 0; i < 20; ++i) {
    absl::StrAppend(&text, R"(<domain: "local", opset_import: ["local" : 1]> F)", i,
                    " (x) => (y) { t = local.F", i + 1, "(x)  y = local.F", i + 1, "(t) }");
  }
  EXPECT_THAT(RunPass("inline_functions", WithFunctions(text)),
              Fails(Reason::kLimitExceeded, "1048576 nodes"));
}

}  // namespace
}  // namespace onnxmill
