#include "tests/support/pass_harness.h"

namespace onnxmill {
namespace {

using ::testing::ElementsAre;

TEST(EliminateDeadNodes, RemovesWhatOnlyDeadCodeInSubgraphsRead) {
  EXPECT_THAT(RunPass("eliminate_dead_nodes", R"(
    g (bool c, float[1] x) => (float[1] y) <float[1] for_dead_if> {
      live = Neg(x)
      for_dead_node = Exp(x)
      for_dead_if = Sin(x)
      dead = If(c) <then_branch = a () => (t) { t = Neg(for_dead_if) }, else_branch = b () => (e) { e = Neg(x) }>
      y = If(c) <then_branch = a () => (t) { d = Neg(for_dead_node)  t = Abs(live) },
                 else_branch = b () => (e) { e = Neg(x) }>
    })"),
              Gives(R"(
    g (bool c, float[1] x) => (float[1] y) {
      live = Neg(x)
      y = If(c) <then_branch = a () => (t) { t = Abs(live) }, else_branch = b () => (e) { e = Neg(x) }>
    })"));
}

TEST(EliminateDeadNodes, KeepsANodeWithOneLiveOutput) {
  EXPECT_THAT(RunPass("eliminate_dead_nodes", "g (float[2] x) => (float[1] b) { a, b = Split(x) }"),
              IsUnchanged());
}

TEST(EliminateDeadNodes, RemovesFunctionsAndImportsThatNothingNeeds) {
  const PassRun run = RunPass("eliminate_dead_nodes", R"(
    <ir_version: 8, opset_import: ["" : 17, "kept" : 1, "gone" : 1, "com.microsoft" : 1, "ai.onnx.ml" : 3]>
    g (float[1] x) => (float[1] y) { y = kept.Outer(x)  dead = gone.Caller(x) }
    <domain: "kept", opset_import: ["" : 17, "kept" : 1, "gone" : 1]> Outer (v) => (r) { d = gone.Callee(v)  r = kept.Inner(v) }
    <domain: "kept", opset_import: ["com.microsoft" : 1]> Inner (v) => (r) { r = com.microsoft.Gelu(v) }
    <domain: "gone", opset_import: ["gone" : 1]> Caller (v) => (r) { r = gone.Callee(v) }
    <domain: "gone", opset_import: ["" : 17]> Callee (v) => (r) { r = Neg(v) })");
  EXPECT_THAT(Names(run.model.functions()), ElementsAre("Outer", "Inner"));
  std::vector<std::string> domains;
  for (const auto& import : run.model.opset_import()) domains.push_back(import.domain());
  EXPECT_THAT(domains, ElementsAre("", "kept", "com.microsoft"));
}

}  // namespace
}  // namespace onnxmill
