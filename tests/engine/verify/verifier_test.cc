#include "engine/tensor/kernels.h"
#include "tests/support/verifying.h"

namespace onnxmill {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Not;

TEST_F(VerifierTest, FindsOneSpoiledWeight) {
  const onnx::ModelProto model = MatMulChain(3, 64);
  EXPECT_THAT(Must(Compare(model, model)), Passes());
  onnx::ModelProto spoiled = model;
  spoiled.mutable_graph()->mutable_initializer(1)->mutable_raw_data()->at(4003) ^= '\x80';
  EXPECT_THAT(Must(Compare(model, spoiled)),
              HasVerdict(v1::VERDICT_DIFFERS, "`max_error` is 0.0001"));
  limits().set_max_error(10);
  EXPECT_THAT(Must(Compare(model, spoiled)), HasVerdict(v1::VERDICT_DIFFERS, "`min_cosine`"));
  limits().set_min_cosine(0.5);
  EXPECT_THAT(Must(Compare(model, spoiled)), Passes());
}

TEST_F(VerifierTest, GivesTheFiguresOfEachKindOfOutput) {
  const auto giving = [](std::string_view reals, std::string_view labels, std::string_view words) {
    return absl::StrCat("g () => (seq(float[2]) s, int64[4] n, string[2] t) <float[2] r = {", reals,
                        "}, int64[4] l = {", labels, "}, string[2] w = {", words,
                        "}> { s = SequenceConstruct(r, r)  n = Identity(l)  t = Identity(w) }");
  };
  const v1::Verification found = CompareText(giving("3, 4", "1, 2, 3, 4", R"("a", "b")"),
                                             giving("4, 3", "1, 2, 3, 5", R"("a", "c")"));
  ASSERT_EQ(found.outputs_size(), 3);
  EXPECT_EQ(found.outputs(0).max_abs_error(), 1);
  EXPECT_NEAR(found.outputs(0).max_rel_error(), 1 / std::sqrt(12.5), 1e-9);
  EXPECT_NEAR(found.outputs(0).cosine(), 24.0 / 25, 1e-9);
  EXPECT_EQ(found.outputs(1).mismatch(), 0.25);
  EXPECT_EQ(found.outputs(2).mismatch(), 0.5);
}

TEST_F(VerifierTest, ANewNanOrAnotherShapeDiffers) {
  const std::string_view plain = "g (float[8] x) => (float[8] y) { y = Identity(x) }";
  EXPECT_THAT(CompareText(plain, "g (float[8] x) => (float[8] y) { s = Sqrt(x)  y = Mul(s, s) }"),
              HasVerdict(v1::VERDICT_DIFFERS, "NaN"));
  EXPECT_THAT(CompareText(plain, "g (float[8] x) => (float[8,1] y) { y = Flatten(x) }"),
              HasVerdict(v1::VERDICT_DIFFERS, "is float32[8,1] in place of float32[8]"));
}

TEST_F(VerifierTest, AMaskedScoreHidesNoError) {
  const auto masking = [](std::string_view op, std::string_view mask) {
    return absl::StrCat("g (float[8] x) => (float[8] y) <float[8] m = {0,0,0,0,0,0,0,", mask,
                        "}> { a = ", op, "(x)  y = Add(a, m) }");
  };
  EXPECT_THAT(CompareText(masking("Neg", "-1e9"), masking("Abs", "-1e9")),
              HasVerdict(v1::VERDICT_DIFFERS, ""));
  EXPECT_THAT(CompareText(masking("Neg", "-1e9"), masking("Neg", "0")),
              HasVerdict(v1::VERDICT_DIFFERS, ""));
  EXPECT_THAT(CompareText(masking("Neg", "-1e9"), masking("Neg", "-65504")), Passes());
}

TEST_F(VerifierTest, TriesEachSettingOfTheSwitches) {
  const auto choosing = [](std::string_view op) {
    return absl::StrCat("g (float[8] x, bool a, bool b) => (float[8] y) { other = ", op,
                        "(x)  c = Xor(a, b)  y = Where(c, other, x) }");
  };
  EXPECT_THAT(CompareText(choosing("Neg"), choosing("Abs")), HasVerdict(v1::VERDICT_DIFFERS, ""));
}

TEST_F(VerifierTest, SaysWhatItCouldNotVerify) {
  const auto itself = [&](std::string_view text) { return CompareText(text, text); };
  EXPECT_THAT(itself("g (float[8] x) => (float[8] y) { y = RandomNormalLike(x) }"),
              HasVerdict(v1::VERDICT_NOT_VERIFIED, "is random"));
  EXPECT_THAT(itself("g (float[8] x) => (float[8] y) <float z = {0}> { n = RandomNormalLike(x)  "
                     "none = Mul(n, z)  y = Add(x, none) }"),
              Passes());
  EXPECT_THAT(itself("g (float[8] x) => (float[8] y) { z = Sub(x, x)  y = Div(z, z) }"),
              HasVerdict(v1::VERDICT_NOT_VERIFIED, "no finite value"));
  EXPECT_THAT(CompareText("g (float[8] x) => (float[8] y) { y = Neg(x) }",
                          "g (float[8] x) => (float[8] z) { z = Neg(x) }"),
              HasVerdict(v1::VERDICT_NOT_VERIFIED, "only in the first model"));

  const onnx::ModelProto unknown =
      ParseModel(R"(<ir_version: 8, opset_import: ["" : 17, "theirs" : 1]>
      g (float[8] x) => (float[8] y) { y = theirs.Op(x) })");
  EXPECT_THAT(ConvertVerified("", unknown),
              Fails(Reason::kNotVerified, "the original cannot be run"));
  EXPECT_THAT(sandbox_.List("out"), IsEmpty());
  more_.mutable_start()->mutable_verify()->set_allow_unverified(true);
  EXPECT_THAT(Must(ConvertVerified("", unknown)).warnings(),
              ElementsAre(HasSubstr("not verified")));
}

// ONNX Runtime's CPU provider never rounds between these nodes, so its own outputs agree.
TEST_F(VerifierTest, FindsAnOverflowThatTheCpuHides) {
  const onnx::ModelProto model = ParseModel(R"(g (float[8] x) => (float[8] y) <float k = {1000}> {
      a = Mul(x, k)  [grow] b = Mul(a, k)  c = Div(b, k)  y = Div(c, k) })");
  more_.mutable_start()->set_no_verify(true);
  Must(Convert(model, {.chain = "to_float16", .more = more_}));
  more_.Clear();
  const v1::Verification found = Must(Compare(model, LoadModel(output())));
  EXPECT_EQ(found.outputs(0).verdict(), v1::VERDICT_PASSED);
  EXPECT_THAT(found, HasVerdict(v1::VERDICT_DIFFERS, "Mul node \"grow\" reaches"));

  Must(Convert(model, {"to_float16"}));
  EXPECT_THAT(Must(Compare(model, LoadModel(output()))), Passes()) << "the default check mends it";
}

TEST_F(VerifierTest, AnOverflowIsMendedWhateverElseRanTheModel) {
  onnx::ModelProto model = ParseModel(R"(<ir_version: 10, opset_import: ["" : 21]>
    g (float[1,32] x) => (float[1,32] y) <float k = {1000}> {
      h = MatMul(x, w)  a = Mul(h, k)  b = Mul(a, k)  c = Div(b, k)  y = Div(c, k) })");
  *model.mutable_graph()->add_initializer() = NoiseTensor("w", {32, 32});
  AddNoise(4, {1, 32});
  EXPECT_THAT(
      Must(ConvertVerified("quantize_weights(method=gptq), to_float16", model)).verification(),
      Passes());
}

TEST_F(VerifierTest, AMaskThatOverflowsDoesNoHarm) {
  const v1::Report report = Must(ConvertVerified("to_float16", ParseModel(R"(
      g (float[2] x) => (float[2] y) <float[2] mask = {0, -1e9}> {
        once = Add(x, mask)  [again] twice = Add(once, mask)  y = Softmax(twice) })")));
  EXPECT_THAT(report.verification(), Passes());
  ASSERT_EQ(report.verification().overflows_size(), 1);
  EXPECT_THAT(report.verification().overflows(0).node(), HasSubstr("again"));
}

TEST_F(VerifierTest, Bfloat16IsComparedButNotCalledVerified) {
  more_.mutable_start()->mutable_verify()->set_allow_unverified(true);
  const v1::Verification found =
      Must(ConvertVerified("to_bfloat16", MatMulChain(2, 64))).verification();
  EXPECT_THAT(found, HasVerdict(v1::VERDICT_NOT_VERIFIED, "the converted model cannot be run"));
  ASSERT_EQ(found.emulated_outputs_size(), 1);
  EXPECT_THAT(found.emulated_outputs(0).max_rel_error(),
              AllOf(::testing::Gt(1e-3), ::testing::Lt(0.1)));
}

TEST_F(VerifierTest, FollowsAChainThatChangesInputsAndOutputs) {
  const onnx::ModelProto model =
      ParseModel(R"(<ir_version: 8, opset_import: ["" : 17, "ai.onnx.ml" : 1]>
      g (float[n,2] x, float[n,2] z) => (seq(map(int64, float)) scores, float[n,2] d) {
        d = Sub(x, z)  e = Exp(d)  p = Softmax(e)  scores = ai.onnx.ml.ZipMap <classlabels_int64s = [7, 3]> (p) })");
  for (const char* chain :
       {"", "remove_zipmap", "rename(from=x, to=z, from=z, to=x)", "extract(input=d, output=e)",
        "fix_shapes(dim=n:5)", "to_float16(keep_io=scores)", "quantize_weights"}) {
    EXPECT_THAT(Must(ConvertVerified(chain, model)).verification(), Passes()) << chain;
  }
}

// y = MatMul(x, w) and the like, with `w` scaled by `factor` and stored in `type`.
onnx::ModelProto Scaled(std::string_view output, float factor, bool is_half = false) {
  onnx::ModelProto model = ParseModel(absl::StrCat("g (float[n,32] x) => (float[n,32] ", output,
                                                   ") { ", is_half ? "w = Cast <to = 1> (h)  " : "",
                                                   output, " = MatMul(x, w) }"));
  std::vector<float> values = Noise(1024);
  for (float& value : values) value *= factor;
  std::string bytes = BytesOf(values);
  if (is_half) {
    bytes.resize(2 * values.size());
    ConvertToFloat16(values, bytes.data());
  }
  *model.mutable_graph()->add_initializer() =
      RawTensor(is_half ? "h" : "w",
                is_half ? onnx::TensorProto::FLOAT16 : onnx::TensorProto::FLOAT, {32, 32}, bytes);
  return model;
}

TEST_F(VerifierTest, AFloat16ConstantThatReplacesNothingMakesNoModelLossy) {
  onnx::ModelProto off = Scaled("y", 1.01F);
  *off.mutable_graph()->add_initializer() =
      RawTensor("idle", onnx::TensorProto::FLOAT16, {4096}, std::string(8192, '\0'));
  EXPECT_THAT(Must(Compare(Scaled("y", 1), off)), HasVerdict(v1::VERDICT_DIFFERS, "`max_error`"));
  EXPECT_THAT(Must(Compare(Scaled("y", 1), Scaled("y", 1.01F, true))), Passes());
  EXPECT_THAT(Must(Compare(Scaled("y", 1.01F, true), Scaled("y", 1))), Passes());
}

TEST_F(VerifierTest, OnMadeUpInputsOnlyAGrossErrorOrAGivenLimitFails) {
  const v1::Verification found = Must(Compare(Scaled("y", 1), Scaled("y", 1.05F, true)));
  EXPECT_THAT(found, Passes());
  EXPECT_EQ(found.standard(), v1::STANDARD_GROSS_ERRORS);
  EXPECT_THAT(found.warnings(), ElementsAre(HasSubstr("accuracy was not judged")));
  EXPECT_THAT(Must(Compare(Scaled("y", 1), Scaled("y", -1, true))),
              HasVerdict(v1::VERDICT_DIFFERS, "`samples`"));
  limits().set_max_error(0.01);
  EXPECT_THAT(Must(Compare(Scaled("y", 1), Scaled("y", 1.05F, true))),
              HasVerdict(v1::VERDICT_DIFFERS, "`max_error` is 0.01"));
}

TEST_F(VerifierTest, ScoresAreJudgedByTheirTopClassAndOtherNumbersByTheirError) {
  AddNoise(4, {25, 32});
  const v1::Verification logits = Must(Compare(Scaled("logits", 8), Scaled("logits", 10, true)));
  EXPECT_THAT(logits, Passes());
  EXPECT_EQ(logits.outputs(0).confident_agreement(), 1);
  EXPECT_NEAR(logits.outputs(0).rms_error(), 0.25, 1e-3);
  EXPECT_THAT(Must(Compare(Scaled("prices", 8), Scaled("prices", 10, true))),
              HasVerdict(v1::VERDICT_DIFFERS, "too large or too small, by 25%"));
  EXPECT_THAT(Must(Compare(Scaled("logits", 8), Scaled("logits", -8, true))),
              HasVerdict(v1::VERDICT_DIFFERS, "where the original is confident"));
  limits().set_max_kl(1e-4);
  EXPECT_THAT(Must(Compare(Scaled("logits", 8), Scaled("logits", 10, true))),
              HasVerdict(v1::VERDICT_DIFFERS, "`max_kl`"));
  EXPECT_THAT(Must(Compare(Scaled("hidden", 8), Scaled("hidden", 10, true))),
              HasVerdict(v1::VERDICT_DIFFERS, "`max_kl`"));
}

TEST_F(VerifierTest, ALimitOnConfidentPositionsLeavesTheDefaultsWhereThereAreNone) {
  AddNoise(4, {25, 32});
  limits().set_min_confident_agreement(0.99);
  const v1::Verification flat =
      Must(Compare(Scaled("logits", 0.1F), Scaled("logits", -0.1F, true)));
  EXPECT_EQ(flat.outputs(0).confident_positions(), 0);
  EXPECT_THAT(flat, HasVerdict(v1::VERDICT_DIFFERS, "confidence in its top classes"));
}

TEST_F(VerifierTest, AMaskThatAConvolutionMakesMayErrAsMuchAsFeatures) {
  AddNoise(4, {1, 1, 32, 32});
  // A bias of 1.3 makes an RMS error of about a half.
  const auto model = [](std::string_view layer, bool is_lossy) {
    return ParseModel(absl::StrCat("g (float[1,1,32,32] x) => (float[1,1,32,32] y) <",
                                   is_lossy ? "int8[1,1,1,32] q = {" : "float[1,1,1,32] b = {",
                                   absl::StrJoin(std::vector<int>(32, is_lossy ? 13 : 0), ","),
                                   "}, float step = {0.1}, float[1,1,1,1] w = {1}> {",
                                   is_lossy ? "b = DequantizeLinear(q, step)" : "",
                                   " s = Add(x, b)  t = ", layer, "(s, w)  y = Sigmoid(t) }"));
  };
  const v1::Verification mask = Must(Compare(model("Conv", false), model("Conv", true)));
  EXPECT_EQ(mask.outputs(0).exceeded_limit(), "");
  EXPECT_EQ(mask.tolerance().max_rms_error(), 0.55);
  EXPECT_EQ(mask.outputs(0).tolerance().max_rms_error(), 0.55);
  const v1::Verification other = Must(Compare(model("Mul", false), model("Mul", true)));
  EXPECT_EQ(other.outputs(0).exceeded_limit(), "max_rms_error");
  EXPECT_EQ(other.tolerance().max_rms_error(), 0.2);
}

TEST_F(VerifierTest, GivesTheFiguresOfScores) {
  const auto giving = [](std::string_view values) {
    return absl::StrCat("g () => (float[1,2,1,2] p) <float[1,2,1,2] c = {", values,
                        "}> { p = Identity(c) }");
  };
  const v1::OutputComparison found =
      CompareText(giving("0.95, 0.6, 0.05, 0.4"), giving("0.8, 0.3, 0.2, 0.7")).outputs(0);
  EXPECT_EQ(found.agreement(), 0.5);
  EXPECT_EQ(found.confident_positions(), 1);
  EXPECT_EQ(found.confident_agreement(), 1);
  const auto term = [](double p, double q) { return p * std::log(p / q); };
  EXPECT_NEAR(found.kl(), (term(0.95, 0.8) + term(0.05, 0.2) + term(0.6, 0.3) + term(0.4, 0.7)) / 2,
              1e-5);
}

TEST_F(VerifierTest, RefusesALimitForScoresWhereThereAreNone) {
  const std::string_view text = "g (float[8,1] x) => (float[8,1] y) { y = Neg(x) }";
  limits().set_min_agreement(0.9);
  EXPECT_THAT(Compare(ParseModel(text), ParseModel(text)),
              Fails(Reason::kBadUsage, "two or more classes"));
}

TEST_F(VerifierTest, LabelsCountOverAllSamples) {
  const auto above = [](std::string_view level) {
    return ParseModel(absl::StrCat("g (float[1] x) => (bool[1] y) <float c = {", level,
                                   "}> { y = Greater(x, c) }"));
  };
  for (int i = 0; i < 10; ++i) {
    AddSample(absl::StrCat("s", i, "/x.npy"),
              Npy("<f4", "1,", BytesOf(std::vector{static_cast<float>(i)})));
  }
  const v1::Verification found = Must(Compare(above("6.5"), above("7.5")));
  EXPECT_EQ(found.outputs(0).mismatch(), 0.1);
  EXPECT_THAT(found, HasVerdict(v1::VERDICT_DIFFERS, "The worst sample is \"s7/x.npy\""));
  limits().set_min_agreement(0.85);
  EXPECT_THAT(Must(Compare(above("6.5"), above("7.5"))), Passes());
}

TEST_F(VerifierTest, ALosslessChainMayErrAsMuchAsTheOriginalDoesUnderOtherRounding) {
  const auto phase = [](std::string_view product) {
    return absl::StrCat(
        "g (float[256] x) => (float[256] y) <float a = {137.1}, float b = {91.7}, float ab = "
        "{12572.07}, float off = {12573}> { ",
        product, "  y = Sin(p) }");
  };
  const std::string original = phase("t = Mul(x, a)  p = Mul(t, b)");
  const v1::Verification folded = CompareText(original, phase("p = Mul(x, ab)"));
  EXPECT_THAT(folded, Passes());
  EXPECT_GT(folded.outputs(0).max_rel_error(), 1e-4);
  EXPECT_GT(folded.tolerance().max_error(), folded.outputs(0).max_rel_error());
  EXPECT_THAT(CompareText(original, phase("p = Mul(x, off)")), HasVerdict(v1::VERDICT_DIFFERS, ""));
}

TEST_F(VerifierTest, AResultThatDoesNotRunHasFailed) {
  const std::string_view plain = "g (float[8] x) => (float[8] y) { y = Neg(x) }";
  const v1::Verification found =
      CompareText(plain,
                  "g (float[8] x) => (float[8] y) <int64[2] s = {3, 3}> { t = Tanh(x)  n = "
                  "Shape(t)  m = Add(n, s)  y = Reshape(t, m) }");
  EXPECT_THAT(found, HasVerdict(v1::VERDICT_DIFFERS,
                                "the original runs, and the converted model does not"));
  EXPECT_THAT(found.reason(), AllOf(Not(HasSubstr(".h:")), Not(HasSubstr(".cc:")),
                                    Not(HasSubstr("onnxruntime::"))));
  more_.mutable_start()->mutable_verify()->set_allow_unverified(true);
  EXPECT_THAT(Must(ConvertVerified("to_bfloat16",
                                   ParseModel("g (float[8] x) => (float[8] y) { y = Tanh(x) }")))
                  .verification(),
              HasVerdict(v1::VERDICT_NOT_VERIFIED, "cannot be run"));
}

TEST_F(VerifierTest, SoHasOneThatOnlyTheOptimizerFailsOn) {
  const std::string_view original =
      R"(g (float[2,2,2] x) => (float[2,2,2] y) <float[2,2] w = {1, 2, 3, 4}> {
      t = Transpose <perm = [1,0,2]> (x)  y = MatMul(t, w) })";
  const std::string_view trapped =
      R"(g (float[2,2,2] x) => (float[2,2,2] y) <float16[2,2] w = {15360, 16384, 16896, 17408}> {
      h = Cast <to = 10> (x)  t = Transpose <perm = [1,0,2]> (h)  p = MatMul(t, w)  y = Cast <to = 1> (p) })";
  const v1::Verification found = CompareText(original, trapped);
  EXPECT_THAT(found, HasVerdict(v1::VERDICT_DIFFERS, "default optimizations"));
  EXPECT_EQ(found.outputs(0).verdict(), v1::VERDICT_PASSED);
  const v1::Verification itself = CompareText(trapped, trapped);
  EXPECT_THAT(itself, Passes());
  EXPECT_THAT(itself.warnings(), ElementsAre(HasSubstr("fails on the original")));
}

TEST_F(VerifierTest, ACrashOfTheRuntimeIsAVerdict) {
  const auto dividing = [](std::string_view divisor) {
    return absl::StrCat(
        "g (float[1] x) => (int64[1] y) <int64[1] a = {-9223372036854775808}, int64[1] b = {",
        divisor, "}> { y = Div(a, b) }");
  };
  EXPECT_THAT(CompareText(dividing("1"), dividing("-1")),
              HasVerdict(v1::VERDICT_DIFFERS, "crashes ONNX Runtime"));
  EXPECT_THAT(CompareText(dividing("-1"), dividing("1")),
              HasVerdict(v1::VERDICT_NOT_VERIFIED, "crashes ONNX Runtime"));
}

TEST_F(VerifierTest, NamesTheLayerWhereTheErrorEnters) {
  onnx::ModelProto model = MatMulChain(6, 64);
  const std::string name = "/block, (3)/" + std::string(250, 'n');
  model.mutable_graph()->mutable_node(3)->set_name(name);
  // One huge value takes up the grid of its channel.
  for (size_t column = 0; column < 64; ++column) {
    model.mutable_graph()->mutable_initializer(3)->mutable_raw_data()->replace(
        4 * column, 4, BytesOf(std::vector{200.0F}));
    model.mutable_graph()->mutable_initializer(2)->mutable_raw_data()->replace(
        256 * column, 4, BytesOf(std::vector{0.0F}));
  }
  AddNoise(3, {1, 64});
  limits().set_max_rms_error(0.05);
  const absl::Status failure = ConvertVerified("quantize_weights(symmetric)", model).status();
  EXPECT_THAT(failure, AllOf(Fails(Reason::kOutputsDiffer, name),
                             Fails(Reason::kOutputsDiffer, "keep_node in quantize_weights")));
  const v1::Report report = ReportOf(failure).value_or(v1::Report());
  ASSERT_EQ(report.verification().layers_size(), 6);
  EXPECT_EQ(std::ranges::max(report.verification().layers(), {}, &v1::LayerError::growth).node(),
            name);
  EXPECT_EQ(report.passes_size(), 1);

  const std::string chain = absl::StrCat("quantize_weights(symmetric, keep_node=\"", name, "\")");
  EXPECT_THAT(Must(ConvertVerified(chain, model)).verification().layers(), IsEmpty());
  more_.mutable_start()->mutable_verify()->set_explain(true);
  const v1::Verification explained = Must(ConvertVerified(chain, model)).verification();
  EXPECT_NEAR(explained.layers(5).error(), explained.outputs(0).rms_error(),
              0.4 * explained.outputs(0).rms_error());
}

}  // namespace
}  // namespace onnxmill
