// The nodes that an older opset would read otherwise, and the opsets that our libonnx does not
// know.

#include "absl/strings/substitute.h"
#include "tests/support/pass_harness.h"
#include "tests/support/verifying.h"

namespace onnxmill {
namespace {

std::string AtOpset(int opset, std::string_view graph, int ir = 11) {
  return absl::Substitute(R"(<ir_version: $0, opset_import: ["" : $1]> g $2)", ir, opset, graph);
}

class OpsetDifferences : public VerifierTest {};

TEST_F(OpsetDifferences, AReshapeWithAllowZeroGivesTheSameEmptyResult) {
  for (const auto& [target, nodes] : std::vector<std::pair<const char*, int>>{
           {"Identity(s)", 3}, {"Gather(s, swap)", 14}, {"Gather(s, turn)", 14}}) {
    for (const int64_t size : {0, 2}) {
      const PassRun run = RunPass(
          "convert_opset(version=13)",
          AtOpset(15, absl::StrCat("(float[n,3,m] x) => (float[?,?,?] y) <int64[3] swap = {2, 1, "
                                   "0}, int64[3] turn = {1, 2, 0}> { s = Shape(x)  t = ",
                                   target, " y = Reshape <allowzero = 1> (x, t) }")),
          {.dynamic_size = size});
      EXPECT_LE(run.model.graph().node_size(), nodes + 1) << target;
      EXPECT_THAT(run, Counts("opset_changed", 1));
    }
  }
  EXPECT_THAT(OpTypes(RunPass("convert_opset(version=13)",
                              AtOpset(15, R"((float[1,n,4] x) => (float[n,4] y) {
      t = Shape <start = 1> (x)  y = Reshape <allowzero = 1> (x, t) })"),
                              {.dynamic_size = 0})
                          .model.graph()),
              ::testing::Not(::testing::Contains("Expand")));
  EXPECT_THAT(RunPass("convert_opset(version=13)",
                      AtOpset(14, R"((float[0,3] x) => (float[3,0] y) <int64[2] t = {3, 0}> {
      y = Reshape <allowzero = 1> (x, t) })")),
              Counts("opset_changed", 1));
}

TEST_F(OpsetDifferences, AnOlderPoolKeepsItsDivisorOrIsRefused) {
  const auto pool = [](std::string_view pads) {
    return RunPass("convert_opset(version=18)",
                   AtOpset(19, absl::Substitute(R"((float[1,1,6] x) => (float[1,1,?] y) {
      y = AveragePool <kernel_shape = [3], strides = [2], pads = [$0], ceil_mode = 1, count_include_pad = 1> (x) })",
                                                pads)),
                   {.tolerance = 1e-6});
  };
  EXPECT_THAT(pool("0, 0"), Counts("opset_changed", 1));
  EXPECT_THAT(pool("1, 1"), Fails(Reason::kCannotConvert, "its last window"));
}

TEST_F(OpsetDifferences, AnAttentionRowThatSeesNothingIsZeros) {
  for (const char* chain : {"convert_opset(version=21)", "lower_operators(op=Attention)"}) {
    for (const char* type : {"float", "float16"}) {
      Must(Convert(ParseModel(AtOpset(
                       23, absl::Substitute(
                               R"(($0[1,1,2,4] q) => ($0[1,1,2,4] y) <bool[2,2] m = {0, 0, 1, 0}> {
        y = Attention(q, q, q, m) })",
                               type))),
                   {chain}));
      // The second row sees only the first token.
      const onnx::ModelProto by_hand = ParseModel(AtOpset(
          21, absl::Substitute(R"(($0[1,1,2,4] q) => ($0[1,1,2,4] y) <float[2,2] m = {0, 0, 1, 0}> {
        shares = CastLike(m, q)  y = MatMul(shares, q) })",
                               type)));
      EXPECT_EQ(Must(Compare(by_hand, LoadModel(output()))).outputs(0).max_abs_error(), 0)
          << chain << type;
      EXPECT_THAT(Must(Compare(by_hand, LoadModel(output()))), Passes());
    }
  }
}

TEST_F(OpsetDifferences, AModelThatIsOnlyStampedNewerConvertsAndIsVerified) {
  for (const int opset : {20, 28, 29}) {
    const onnx::ModelProto model = ParseModel(
        AtOpset(opset, "(float[4] x) => (float[4] y) { t = Tanh(x)  y = Identity(t) }", 14));
    EXPECT_THAT(Must(ConvertVerified("simplify, check, to_float16", model)).verification(),
                Passes())
        << opset;
    EXPECT_THAT(Must(ConvertVerified("convert_opset(version=17)", model)).verification(), Passes())
        << opset;
  }
}

TEST_F(OpsetDifferences, ANodeThatMayHaveChangedIsNotReadAsAnOlderOne) {
  for (const auto& [opset, node] :
       {std::pair(29, "HammingWindow(size)"), std::pair(30, "Neg(x)")}) {
    const onnx::ModelProto model = ParseModel(
        AtOpset(opset,
                absl::StrCat("(float[8] x) => (float[8] y) <int64 size = {8}> { w = ", node,
                             "  y = Mul(x, w) }"),
                14));
    for (const char* chain : {"simplify", "convert_opset(version=17)"}) {
      EXPECT_THAT(Convert(model, {chain}), Fails(Reason::kCannotConvert, absl::StrCat(opset)));
    }
    Must(Convert(model, {"strip_doc_strings"}));
  }
}

TEST_F(OpsetDifferences, AFunctionIsNotInlinedIntoAnotherVersionOfItsOperators) {
  const auto calling = [](std::string_view node) {
    return RunPass(
        "inline_functions",
        absl::Substitute(R"(<ir_version: 8, opset_import: ["" : 17, "ai.onnx.ml" : 3, "own" : 1]>
      g (float[4] x) => (float[4] y) { y = own.F(x) }
      <domain: "own", opset_import: ["ai.onnx.ml" : 1]> F (v) => (r) { r = ai.onnx.ml.$0 (v) })",
                         node));
  };
  EXPECT_THAT(calling("Binarizer"), Counts("functions_inlined", 1));
  EXPECT_THAT(calling("TreeEnsembleRegressor"), Fails(Reason::kCannotConvert, "version 1"));
}

}  // namespace
}  // namespace onnxmill
