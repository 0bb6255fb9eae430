#include "passes/precision/accuracy_limit.h"

#include <bit>
#include <cmath>

#include "tests/passes/quantization/int8_test.h"

namespace onnxmill {
namespace {

TEST(LeastThatPasses, FindsEachAnswerInFewTries) {
  for (size_t n = 0; n < 70; ++n) {
    for (size_t answer = 0; answer <= n; ++answer) {
      std::vector<size_t> tried;
      const std::optional<size_t> found = Must(LeastThatPasses(n, [&](size_t count) {
        tried.push_back(count);
        return count >= answer;
      }));
      EXPECT_EQ(found, answer < n ? std::optional(answer) : std::nullopt);
      EXPECT_LE(tried.size(), (2 * std::bit_width(answer)) + 1);
      if (n == 0) continue;
      EXPECT_LT(std::ranges::max(tried), n);
      EXPECT_TRUE(found || tried.back() == n - 1);
    }
  }
}

class AccuracyLimitTest : public Int8Test {
 protected:
  void SetUp() override { AddNoise(8, {16, 64}); }
};

// Four products are added up, and the third is 100 times as large as the others.
onnx::ModelProto WithALoudProduct() {
  onnx::ModelProto model =
      WithWeights(R"(<ir_version: 10, opset_import: ["" : 21]>
    g (float[n,64] x) => (float[n,64] y) {
      a = MatMul(x, t)  b = MatMul(x, u)  [loud] c = MatMul(x, v)  d = MatMul(x, w)  [sum] y = Sum(a, b, c, d) })",
                  {{"t", {64, 64}}, {"u", {64, 64}}, {"v", {64, 64}}, {"w", {64, 64}}});
  Scale(model, "v", 0, 4096, 100);
  return model;
}

TEST_F(AccuracyLimitTest, EveryLossyPassRoundsLessUntilItsLimitHolds) {
  more_.mutable_start()->mutable_verify()->set_allow_unverified(true);
  const auto error = [&](const std::string& chain) {
    report_ = Must(ConvertVerified(chain, WithALoudProduct()));
    const v1::Verification& found = report_.verification();
    return (found.emulated_outputs().empty() ? found.optimized_outputs(0)
                                             : found.emulated_outputs(0))
        .rms_error();
  };
  for (const auto& [pass, kept] : std::map<std::string, int>{{"compress_weights", 1},
                                                             {"to_float16", 2},
                                                             {"to_bfloat16", 2},
                                                             {"quantize_weights", 1}}) {
    SCOPED_TRACE(pass);
    const double plain = error(pass);
    EXPECT_EQ(error(absl::StrCat(pass, "(max_rms_error=", 2 * plain, ")")), plain);
    EXPECT_EQ(counter("choices_tried"), 1);
    EXPECT_EQ(counter("harm_trials"), 0);
    EXPECT_LT(error(absl::StrCat(pass, "(max_rms_error=", plain / 10, ")")), plain / 10);
    EXPECT_EQ(counter("kept_for_the_limit"), kept);
    EXPECT_EQ(counter("held_out_samples"), 4);
    EXPECT_THAT(ConvertVerified(pass + "(max_rms_error=1e-9)", WithALoudProduct()),
                Fails(Reason::kCannotConvert, "and max_rms_error is 1e-09"));
  }
}

TEST_F(AccuracyLimitTest, FourBitsBecomeEightBeforeTheyStayFloat) {
  EXPECT_LT(
      Quantize("quantize_weights(bits=4, method=gptq, max_rms_error=0.01)", WithALoudProduct()),
      0.01);
  EXPECT_EQ(counter("quantized"), 4);
  EXPECT_EQ(counter("kept_at_8_bits"), 1);
  EXPECT_THAT(ConvertVerified("quantize_weights(bits=4, max_size=1MiB, max_rms_error=1e-4)",
                              WithALoudProduct()),
              Fails(Reason::kCannotConvert, "raise max_size"));
}

TEST_F(AccuracyLimitTest, JudgesOnlyTheOutputsThatAreNamedAndKnowsARandomOne) {
  const auto model = [](std::string_view more) {
    return WithWeights(
        absl::StrCat("g (float[n,64] x) => (float[n,64] y, float[n,64] z) { y = MatMul(x, u) ",
                     more, " }"),
        {{"u", {64, 64}}});
  };
  const onnx::ModelProto random = model("z = RandomNormalLike(y)");
  const onnx::ModelProto touchy = model("f = Floor(y)  s = Sub(y, f)  z = Reciprocal(s)");
  const std::string_view chain = "quantize_dynamic(min_cosine=0.99)";
  EXPECT_THAT(ConvertVerified(chain, random), Fails(Reason::kCannotConvert, "\"z\" is random"));
  EXPECT_THAT(ConvertVerified(chain, touchy), Fails(Reason::kCannotConvert, "\"z\" has a cosine"));
  more_.mutable_start()->mutable_verify()->add_outputs("y");
  for (const onnx::ModelProto& it : {random, touchy}) {
    Quantize(chain, it);
    EXPECT_EQ(counter("layers_quantized"), 1);
  }
}

TEST_F(AccuracyLimitTest, OutputsMayNameWhatALaterPassMakes) {
  more_.mutable_start()->mutable_verify()->add_outputs("scores");
  for (const char* chain : {"quantize_dynamic(min_cosine=0.99), rename(from=y, to=scores)",
                            "rename(from=y, to=scores), quantize_dynamic(min_cosine=0.99)"}) {
    EXPECT_LT(Quantize(chain, WithALoudProduct()), 0.03);
  }
}

TEST_F(AccuracyLimitTest, ALimitIsNeverMetForLackOfAFigure) {
  const auto giving = [](std::string_view outputs) {
    return WithWeights(
        absl::StrCat(R"(<ir_version: 10, opset_import: ["" : 21]> g (float[n,64] x) => ()", outputs,
                     ") { h = MatMul(x, u)  y = Abs(h)  label = ArgMax <axis = 1> (y) }"),
        {{"u", {64, 64}}});
  };
  const auto refusal = [&](std::string_view limit, std::string_view outputs) {
    return Convert(giving(outputs),
                   {.chain = absl::StrCat("quantize_weights(bits=4, ", limit, ")"), .more = more_})
        .status();
  };
  EXPECT_THAT(refusal("min_cosine=0.9", "int64[n,1] label"),
              Fails(Reason::kBadOption, "max_mismatch"));
  EXPECT_THAT(refusal("max_kl=1", "int64[n,1] label"),
              Fails(Reason::kBadUsage, "mismatch of labels"));
  EXPECT_THAT(refusal("max_mismatch=0", "float[n,64] y"), Fails(Reason::kBadOption, "min_cosine"));
  EXPECT_THAT(refusal("abs_error=0.1", "float[n,64] y"),
              Fails(Reason::kBadOption, "limits nothing"));
  // Labels beside the scores do not take the KL divergence away.
  Quantize("quantize_weights(bits=4, max_kl=0.001)", giving("float[n,64] y, int64[n,1] label"));
  EXPECT_EQ(counter("kept_at_8_bits"), 1);
}

TEST_F(AccuracyLimitTest, APassThatTakesNoRangeTakesASampleWithMissingValues) {
  const onnx::ModelProto model =
      WithWeights(R"(g (float[n,64] x) => (float[n,64] y) <float zero = {0}> {
      missing = IsNaN(x)  filled = Where(missing, zero, x)  y = MatMul(filled, u) })",
                  {{"u", {64, 64}}});
  std::vector<float> values = Noise(64);
  values[3] = NAN;
  AddSample("t/x.npy", Npy("<f4", "1, 64", BytesOf(values)));
  EXPECT_LT(Quantize("compress_weights(min_cosine=0.99)", model), 0.01);
}

TEST_F(AccuracyLimitTest, AFormForTensorRtIsNotJudgedByKernelsThatSaturateInALaterPassEither) {
  EXPECT_LT(
      Quantize(
          "quantize_static(target=tensorrt, keep_node=second), "
          "compress_weights(max_rms_error=0.02)",
          WithWeights(
              R"(g (float[n,64] x) => (float[n,64] y) { h = MatMul(x, u)  [second] y = MatMul(h, v) })",
              {{"u", {64, 64}}, {"v", {64, 64}}})),
      0.03);
  EXPECT_EQ(counter("kept_for_the_limit"), 0);
}

// ONNX Runtime's optimizer rejects a float16 MatMul after this Transpose.
TEST_F(AccuracyLimitTest, ScoresACandidateAsItWillBeWritten) {
  const onnx::ModelProto model =
      WithWeights(R"(g (float[16,64] x) => (float[4,4,64] y) <int64[3] dims = {4, 4, 64}> {
      n = Neg(x)  r = Reshape(n, dims)  t = Transpose <perm = [1,0,2]> (r)  y = MatMul(t, w) })",
                  {{"w", {64, 64}}});
  Quantize("to_float16(min_cosine=0.99)", model);
  EXPECT_EQ(counter("choices_tried"), 1);
  EXPECT_THAT(report_.warnings(),
              ::testing::Contains(::testing::HasSubstr("the optimizer of ONNX Runtime")));
}

TEST_F(AccuracyLimitTest, ACrashOfTheRuntimeIsTheModelsFaultInEveryPassThatRunsIt) {
  const onnx::ModelProto model = WithWeights(R"(<ir_version: 10, opset_import: ["" : 21]>
    g (float[n,64] x) => (float[n,64] y, int64[1] z) <int64[1] a = {-9223372036854775808}, int64[1] b = {-1}> {
      z = Div(a, b)  f = Cast <to = 1> (z)  h = Add(x, f)  y = MatMul(h, w) })",
                                             {{"w", {64, 64}}});
  for (const char* chain :
       {"quantize_static", "quantize_dynamic(calibrate)", "quantize_weights(method=gptq)",
        "quantize_weights(bits=4, max_size=1MiB)", "to_float16(calibrate)",
        "compress_weights(min_cosine=0.9)"}) {
    EXPECT_THAT(ConvertVerified(chain, model),
                Fails(Reason::kCannotConvert, "crashes ONNX Runtime"))
        << chain;
  }
}

TEST_F(AccuracyLimitTest, TooFewLabelsCannotJudgeAnAgreement) {
  EXPECT_THAT(ConvertVerified("quantize_dynamic(min_agreement=0.99)",
                              WithWeights(R"(g (float[n,64] x) => (int64[n,1] y) {
                                  h = MatMul(x, u)  y = ArgMax <axis = 1> (h) })",
                                          {{"u", {64, 64}}})),
              Fails(Reason::kBadSample, "at least 100 labels"));
}

}  // namespace
}  // namespace onnxmill
