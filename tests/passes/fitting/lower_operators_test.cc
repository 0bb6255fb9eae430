#include <algorithm>
#include <array>
#include <random>

#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "absl/strings/substitute.h"
#include "tests/support/jobs.h"
#include "tests/support/pass_harness.h"

namespace onnxmill {
namespace {

using ::testing::AllOf;
using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Not;

constexpr Checks kReordered = {.tolerance = 1e-5};
constexpr std::string_view kSoftmax = "g (float[2,4] x) => (float[2,4] y) { y = Softmax(x) }";

onnx::ModelProto WithRuntimeDomain(std::string_view graph, int opset = 17) {
  return ParseModel(absl::StrCat("<ir_version: 10, opset_import: [\"\" : ", opset,
                                 ", \"com.microsoft\" : 1]>", graph));
}

void ExpectStandard(const onnx::ModelProto& model, double tolerance = 1e-5) {
  SCOPED_TRACE(GraphText(model).substr(0, 1000));
  const PassRun run = RunPass("lower_operators(allow=standard)", model, {.tolerance = tolerance});
  ASSERT_EQ(run.status, absl::OkStatus());
  EXPECT_TRUE(run.changed);
  EXPECT_EQ(run.model.opset_import_size(), 1);
}

TEST(LowerOperators, WritesOutWhatIsNamedInAnyCase) {
  EXPECT_THAT(OpTypes(RunPass("lower_operators(op=softmax)", kSoftmax, kReordered).model.graph()),
              ElementsAre("ReduceMax", "Sub", "Exp", "ReduceSum", "Div"));
  EXPECT_THAT(RunPass("lower_operators(op=Gelu Einsum)", kSoftmax), IsUnchanged());
}

TEST(LowerOperators, KeepsTheOldMeaningOfSoftmax) {
  EXPECT_THAT(RunPass("lower_operators(op=Softmax)", R"(<ir_version: 7, opset_import: ["" : 11]>
    g (float[2,3,4] x) => (float[2,3,4] y) { y = Softmax(x) })",
                      kReordered),
              Counts("nodes_lowered", 1));
}

TEST(LowerOperators, AnActivationNeedsNoNewerOpset) {
  for (const std::string_view node :
       {"Elu <alpha = 0.5> (x)", "HardSigmoid(x)", "LeakyRelu(x)", "PRelu(x, x)", "Relu(x)",
        "Selu(x)", "Shrink <bias = 0.1> (x)", "Softsign(x)", "ThresholdedRelu <alpha = 0.2> (x)"}) {
    for (const int opset : {10, 11, 13, 17}) {
      const std::string text = absl::StrCat("<ir_version: 5, opset_import: [\"\" : ", opset,
                                            "]> g (float[9] x) => (float[9] y) { y = ", node, "}");
      const std::string_view op = node.substr(0, node.find_first_of(" ("));
      EXPECT_THAT(RunPass(absl::StrCat("lower_operators(op=", op, ")"), text, kReordered),
                  Counts("nodes_lowered", 1))
          << text;
    }
  }
}

TEST(LowerOperators, LogSumExpDoesNotOverflow) {
  for (const auto& [opset, node] : std::to_array<std::pair<int, std::string_view>>({
           {11, "<axes = [1]> (far)"},
           {13, "<axes = [-1], keepdims = 0> (far)"},
           {13, "(far)"},
           {18, "(far, axes)"},
           {18, "<keepdims = 0> (far)"},
       })) {
    EXPECT_THAT(RunPass("lower_operators(op=ReduceLogSumExp)",
                        WithRuntimeDomain(absl::StrCat(R"(g (float[2,3] x) => (float[?,?] y)
          <float[2,1] offset = {800, -1000}, int64[1] axes = {1}, int64[2] column = {-1, 1}> {
            far = Add(x, offset)  s = ReduceLogSumExp )",
                                                       node, "  y = Reshape(s, column) }"),
                                          opset),
                        kReordered),
                Counts("nodes_lowered", 1));
  }
}

TEST(LowerOperators, KeepsTheVarianceOfValuesFarFromZero) {
  EXPECT_THAT(RunPass("lower_operators(op=MeanVarianceNormalization)", R"(
    g (float[1,2,3,3] x) => (float[1,2,3,3] y) <float offset = {300}> { far = Add(x, offset)  y = MeanVarianceNormalization(far) })",
                      {.tolerance = 1e-3}),
              Counts("nodes_lowered", 1));
}

TEST(LowerOperators, ARowThatIsMaskedAltogetherStaysFinite) {
  const PassRun run =
      RunPass("lower_operators(op=Attention)", R"(<ir_version: 11, opset_import: ["" : 23]>
    g (float[1,1,2,4] x) => (bool[1,1,2,4] y) <bool[2,2] mask = {0, 0, 1, 0}> { a = Attention(x, x, x, mask)  y = IsNaN(a) })");
  EXPECT_THAT(run, Counts("nodes_lowered", 1));
}

TEST(LowerOperators, TakesNoDefinitionThatDiffersFromTheOperator) {
  EXPECT_THAT(RunPass("lower_operators(op=Celu)",
                      "g (float[9] x) => (float[9] y) { y = Celu <alpha = -2.0> (x) }", kReordered),
              Counts("nodes_lowered", 1));
  for (const char* numbers : {"0 30000001 10000000", "7 -30000002 -10000000", "5 2 3", "2 11 3"}) {
    for (const char* type : {"int32", "int64"}) {
      const std::vector<std::string> it = absl::StrSplit(numbers, ' ');
      // Inputs that have defaults, so that nothing is folded.
      EXPECT_THAT(
          RunPass(
              "lower_operators(op=Range)",
              absl::Substitute(
                  "g ($0 a = {$1}, $0 b = {$2}, $0 c = {$3}) => ($0[n] y) { y = Range(a, b, c) }",
                  type, it[0], it[1], it[2])),
          Counts("nodes_lowered", 1));
    }
  }
  EXPECT_THAT(RunPass("lower_operators(op=Shrink)",
                      "g (int32[4] x) => (int32[4] y) { y = Shrink <bias = 1.5> (x) }"),
              Fails(Reason::kCannotConvert, "rounds its attributes"));
}

TEST(LowerOperators, AnEinsumBroadcastsASummedAxisThatIsOneOnlyAtRunTime) {
  for (const char* equation : {"ij,jk->ik", "ij,jk->"}) {
    EXPECT_THAT(
        RunPass(
            "lower_operators(op=Einsum)",
            absl::Substitute(
                R"(g (float[2,m] a, float[4,3] b) => (float$1 y) { y = Einsum <equation = "$0"> (a, b) })",
                equation, absl::EndsWith(equation, "k") ? "[2,3]" : ""),
            {.tolerance = 1e-5, .dynamic_size = 1}),
        Counts("nodes_lowered", 1));
  }
}

TEST(LowerOperators, WritesOutTheRotaryEmbeddingOfOnnxRuntime) {
  for (const auto& [shape, positions, attributes] : std::vector<std::array<const char*, 3>>{
           {"2,3,16", "2,3", "interleaved = 0"},
           {"2,3,16", "1", "interleaved = 1"},
           {"2,3,24", "2,3", "num_heads = 2, rotary_embedding_dim = 8"},
           {"2,5,3,8", "2,3", "interleaved = 1"},
           {"2,5,3,12", "1", "num_heads = 5, rotary_embedding_dim = 8"}}) {
    onnx::ModelProto model = WithRuntimeDomain(absl::Substitute(
        "g (float[$0] x, int64[$1] at = {$3}) => (float[$0] y) { y = com.microsoft.RotaryEmbedding "
        "<$2> (x, at, cos, sin) }",
        shape, positions, attributes, positions[0] == '1' ? "4" : "0, 1, 2, 7, 3, 5"));
    *model.mutable_graph()->add_initializer() = NoiseTensor("cos", {9, 4}, 1);
    *model.mutable_graph()->add_initializer() = NoiseTensor("sin", {9, 4}, 2);
    ExpectStandard(model);
  }
}

TEST(LowerOperators, WritesOutTheAttentionsOfOnnxRuntime) {
  for (const std::string_view nodes : {
           "y = MultiHeadAttention <num_heads = 2> (q, k, v)",
           "y = MultiHeadAttention <num_heads = 2, scale = 0.3> (q, k, v, bias, lengths)",
           "y = MultiHeadAttention <num_heads = 2, mask_filter_value = -2.0> (q, k, v, , seen)",
           "y = MultiHeadAttention <num_heads = 2, unidirectional = 1> (q, q, q, , pairs, added)",
           "y = MultiHeadAttention <num_heads = 2, unidirectional = 1> (q, k, v)",
           "y = MultiHeadAttention <num_heads = 2> (q, pk, pv, bias)",
           ("m, ck, cv = MultiHeadAttention <num_heads = 2, unidirectional = 1> (q, q, q, bias, , "
            ", "
            "pk, pv)  y = MultiHeadAttention <num_heads = 2> (m, ck, cv)"),
           "y = Attention <num_heads = 2> (q, w, bias, lengths)",
       }) {
    ExpectStandard(WithRuntimeDomain(absl::StrCat(
        "g (float[2,3,8] q, float[2,5,8] k, float[2,5,8] v, float[24] bias, float[8,24] w,"
        "   float[1,2,3,3] added, float[2,2,4,4] pk, float[2,2,4,4] pv) => (float[2,3,8] y)"
        "  <int32[2] lengths = {3, 2}, int32[2,5] seen = {1, 1, 1, 0, 0, 0, 1, 1, 1, 1},"
        "   int32[2,3,3] pairs = {1, 0, 1, 1, 1, 0, 0, 1, 1, 1, 1, 1, 0, 1, 0, 1, 0, 1}> {",
        absl::StrReplaceAll(nodes,
                            {{"y = ", "y = com.microsoft."}, {"cv = ", "cv = com.microsoft."}}),
        "}")));
  }
}

TEST(LowerOperators, ACastKeepsTheAttributesOfItsCastLike) {
  EXPECT_THAT(
      GraphText(RunPass("lower_operators(op=CastLike)", R"(<ir_version: 10, opset_import: ["" : 21]>
    g (float[4] x) => (float[4] y) { like = Cast <to = 19> (x)  a = CastLike <saturate = 0> (x, like)  y = Cast <to = 1> (a) })")
                    .model),
      AllOf(HasSubstr("saturate"), Not(HasSubstr("CastLike"))));
}

// ONNX Runtime's own Einsum crashes on one, so only the result is run at that size.
TEST(LowerOperators, AnEinsumTakesAnEmptyBatch) {
  const PassRun run = RunPass("lower_operators(op=Einsum)", R"(
    g (float[n,2,3] x, float[2,3] w) => (float[n] y) { y = Einsum <equation = "nij,ij->n"> (x, w) })",
                              kReordered);
  EXPECT_THAT(RunPass("check", run.model, {.dynamic_size = 0}), IsUnchanged());
}

TEST(LowerOperators, ReachesIntoSubgraphsAndFunctions) {
  const PassRun run = RunPass("lower_operators(op=Softmax HardSwish)", R"(
    <ir_version: 8, opset_import: ["" : 17, "own" : 1]>
    g (float[2,4] x, bool c) => (float[2,4] y) {
      y = If(c) <then_branch = t () => (float[2,4] a) { a = Softmax(x) },
                 else_branch = e () => (float[2,4] b) { b = own.Swish(x) }>
    }
    <domain: "own", opset_import: ["" : 17]> Swish (p) => (q) { q = HardSwish(p) })",
                              kReordered);
  EXPECT_THAT(run, Counts("nodes_lowered", 2));
  EXPECT_THAT(GraphText(run.model),
              AllOf(Not(HasSubstr("Softmax ")), Not(HasSubstr("HardSwish "))));
}

TEST(LowerOperators, AListOfOperatorsIsAGate) {
  const std::string_view text =
      "g (float[4] x) => (float[4] y) { h = HardSwish(x)  [wave] y = Sin(h) }";
  EXPECT_THAT(
      OpTypes(
          RunPass("lower_operators(allow=Add Max Min Mul Sin)", text, kReordered).model.graph()),
      ElementsAre("Mul", "Add", "Min", "Max", "Mul", "Sin"));
  EXPECT_THAT(RunPass("lower_operators(allow=Add Mul)", text),
              AllOf(Fails(Reason::kCannotConvert, "2 nodes cannot be lowered"),
                    Fails(Reason::kCannotConvert, "Sin \"wave\": there is no simpler way"),
                    Fails(Reason::kCannotConvert, "HardSwish \"h\": it takes")));
}

TEST(LowerOperators, AnAttributeThatARuleDoesNotKnowStopsIt) {
  const auto lowering = [](std::string_view more) {
    return RunPass("lower_operators(allow=standard)",
                   WithRuntimeDomain(absl::StrCat(
                       "g (float[4] x) => (float[4] y) { y = com.microsoft.QuickGelu <alpha = 1.5",
                       more, "> (x) }")),
                   kReordered);
  };
  EXPECT_THAT(lowering(""), Counts("nodes_lowered", 1));
  EXPECT_THAT(lowering(", beta = 2.0").status, Fails(Reason::kCannotConvert, "it sets \"beta\""));
}

TEST(LowerOperators, RefusesBadOptions) {
  EXPECT_THAT(RunPass("lower_operators(op=Sofmax)", kSoftmax),
              Fails(Reason::kBadOption, "nearest are \"Softmax\""));
  EXPECT_THAT(RunPass("lower_operators", kSoftmax), Fails(Reason::kBadOption, "op=NAME"));
}

TEST(LowerOperators, MakesOnnxRuntimesOperatorsStandard) {
  for (const std::string_view nodes : {
           "y = com.microsoft.Gelu(x)",
           "y = com.microsoft.BiasGelu(x, b)",
           "y = com.microsoft.FastGelu(x, b)",
           "y = com.microsoft.QuickGelu <alpha = 1.5> (x)",
           "y = com.microsoft.FusedMatMul <alpha = 0.5, transA = 1> (x, z)",
           "y = com.microsoft.FusedMatMul <transBatchA = 1, transBatchB = 1, transB = 1> (x, z)",
           "y = com.microsoft.SkipLayerNormalization <epsilon = 0.1> (x, z, b, b, b)",
           "n, , , s = com.microsoft.SkipSimplifiedLayerNormalization(x, z, b)  y = Mul(n, s)",
           "n = SimplifiedLayerNormalization <axis = -1> (x, b)  y = com.microsoft.Gelu(n)",
       }) {
    for (const int opset : {12, 17, 23}) {
      ExpectStandard(WithRuntimeDomain(
          absl::StrCat("g (float[4,4,4] x, float[4,4,4] z, float[4] b) => (float[4,4,4] y) {",
                       nodes, "}"),
          opset));
    }
  }
}

TEST(LowerOperators, SplitsFusedLayers) {
  for (const std::string_view activation :
       {R"("Relu")", R"("LeakyRelu", activation_params = [0.3])",
        R"("Clip", activation_params = [-0.2, 0.4])",
        R"("HardSigmoid", activation_params = [0.3, 0.6])"}) {
    ExpectStandard(WithRuntimeDomain(
        absl::StrCat("g (float[1,2,4,4] x, float[2,2,3,3] w, float[2] b, float[1,2,4,4] z) => "
                     "(float[1,2,4,4] y) {"
                     "y = com.microsoft.FusedConv <pads = [1,1,1,1], activation = ",
                     activation, "> (x, w, b, z) }")));
  }
  ExpectStandard(WithRuntimeDomain(R"(g (float[2,3] x, float[4,3] w, float[4] b) => (float[2,4] y) {
    y = com.microsoft.FusedGemm <transB = 1, activation = "LeakyRelu", activation_alpha = 0.3> (x, w, b) })"));
}

TEST(LowerOperators, KeepsTheCodesOfPackedWeights) {
  for (const std::string_view options : {"bits=4", "bits=4, symmetric=false", "bits=8"}) {
    // Three blocks, of which the last is short.
    const std::string chain = absl::StrCat(
        "convert_opset(version=21), quantize_weights(format=matmul_nbits, block_size=32, ", options,
        ")");
    const PassRun packed =
        RunPass(chain, MatMulChain(1, 80), {.same_outputs = false, .idempotent = false});
    ASSERT_THAT(OpTypes(packed.model.graph()), Contains("MatMulNBits")) << packed.status;
    ExpectStandard(packed.model, 0.1);
  }
}

TEST(LowerOperators, AnEinsumMayBroadcastWhatItSums) {
  EXPECT_THAT(
      RunPass("lower_operators(op=Einsum)", R"(g (float[3,1] a, float[2,4] b) => (float[3,4] y) {
    y = Einsum <equation = "ij,jk->ik"> (a, b) })",
              kReordered),
      Counts("nodes_lowered", 1));
}

TEST(LowerOperators, AnyEinsumGivesTheSame) {
  for (unsigned seed = 0; seed < 60; ++seed) {
    std::mt19937 random(seed);
    const auto dims_of = [](std::string_view term) {
      return absl::StrJoin(term, ",", [](std::string* out, char label) {
        absl::StrAppend(out, label == 'a' ? "n" : absl::StrCat(label - 'a' + 1));
      });
    };
    std::vector<std::string> terms(2 + (random() % 2));
    std::vector<std::string> inputs;
    std::vector<std::string> names;
    for (std::string& term : terms) {
      term = "abcd";
      std::ranges::shuffle(term, random);
      term.resize(1 + (random() % 4));
      names.push_back(absl::StrCat("x", names.size()));
      inputs.push_back(absl::StrCat("float[", dims_of(term), "] ", names.back()));
    }
    std::string result = "abcd";
    std::ranges::shuffle(result, random);
    std::erase_if(result, [&](char it) {
      return absl::StrJoin(terms, "").find(it) == std::string::npos || random() % 3 == 0;
    });
    const std::string text = absl::StrCat(
        "g (", absl::StrJoin(inputs, ","), ") => (float",
        result.empty() ? "" : "[" + dims_of(result) + "]", " y) { y = Einsum <equation = \"",
        absl::StrJoin(terms, ","), "->", result, "\"> (", absl::StrJoin(names, ","), ") }");
    SCOPED_TRACE(text);
    EXPECT_THAT(RunPass("lower_operators(op=Einsum)", text, {.tolerance = 1e-5, .dynamic_size = 5}),
                Counts("nodes_lowered", 1));
  }
}

using LoweringInAJob = JobTest;

TEST_F(LoweringInAJob, SimplifyDoesNotFuseThemAgain) {
  const onnx::ModelProto model = ParseModel(R"(<ir_version: 9, opset_import: ["" : 20]>
    g (float[2,4] x) => (float[2,4] y) { y = Gelu(x) })");
  Must(Convert(model, {"lower_operators(op=Gelu), simplify"}));
  const onnx::ModelProto lowered = LoadModel(output());
  EXPECT_THAT(OpTypes(lowered.graph()), Not(Contains("Gelu")));
  Must(Convert(lowered, {"simplify"}));
  EXPECT_THAT(OpTypes(LoadModel(output()).graph()), ElementsAre("Gelu"));
}

TEST_F(LoweringInAJob, TheListHoldsForTheFileThatIsWritten) {
  EXPECT_THAT(Convert(MatMulChain(1, 8), {"lower_operators(allow=MatMul), compress_weights"}),
              Fails(Reason::kCannotConvert, "compress_weights brought in \"Cast\""));
  Must(Convert(MatMulChain(1, 8), {"lower_operators(allow=MatMul), compress_weights, to_float32"}));

  const onnx::ModelProto trapped =
      ParseModel(R"(g (float[2,3,4] x, float[4,4] w) => (float[3,2,4] y) {
    t = Transpose <perm = [1, 0, 2]> (x)  y = MatMul(t, w) })");
  JobSettings settings = {"to_float16, lower_operators(allow=Cast Transpose MatMul)"};
  EXPECT_THAT(Convert(trapped, settings), Fails(Reason::kCannotConvert, "without \"Sum\""));
  settings.more.mutable_start()->set_no_verify(true);
  Must(Convert(trapped, settings));
  EXPECT_THAT(OpTypes(LoadModel(output()).graph()), Not(Contains("Sum")));
}

TEST_F(LoweringInAJob, IsRefusedIfItWouldPassTheNodeLimit) {
  JobSettings settings = {"lower_operators(op=Softmax)"};
  settings.more.mutable_limits()->set_max_nodes(4);
  EXPECT_THAT(Convert(ParseModel(kSoftmax), settings),
              Fails(Reason::kLimitExceeded, "about 5 nodes, more than the limit of 4"));
  settings.more.mutable_limits()->set_max_nodes(5);
  Must(Convert(ParseModel(kSoftmax), settings));
}

}  // namespace
}  // namespace onnxmill
