// Which jobs check their result unasked, and what comes of that.

#include "absl/strings/substitute.h"
#include "tests/passes/quantization/int8_test.h"

namespace onnxmill {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;

class DefaultCheck : public VerifierTest {
 protected:
  absl::StatusOr<v1::Report> Run(std::string_view chain,
                                 const onnx::ModelProto& model = MatMulChain(2, 32)) {
    return Convert(model, {.chain = chain, .more = more_});
  }
};

TEST_F(DefaultCheck, IsForLossyChainsAndJobsWithSamples) {
  for (const char* chain : {"simplify", "compress_weights", "to_float32"}) {
    EXPECT_FALSE(Must(Run(chain)).has_verification()) << chain;
  }
  for (const char* chain : {"to_float16", "quantize_weights", "quantize_dynamic"}) {
    const v1::Verification found = Must(Run(chain)).verification();
    EXPECT_THAT(found, Passes()) << chain;
    EXPECT_THAT(found.caveat(), HasSubstr("accuracy was not judged"));
    EXPECT_FALSE(found.has_converted_seconds());
  }
  AddNoise(4, {1, 32});
  EXPECT_THAT(Must(Run("simplify")).verification(), Passes());
  EXPECT_FALSE(Must(Run("to_float16")).verification().is_on_calibration_samples());
  const v1::Verification found = Must(Run("quantize_static")).verification();
  EXPECT_TRUE(found.is_on_calibration_samples());
  EXPECT_EQ(found.caveat(), "");
  more_.mutable_start()->set_no_verify(true);
  EXPECT_FALSE(Must(Run("quantize_static")).has_verification());
}

TEST_F(DefaultCheck, Float16KeepsWhatDoesHarmByItself) {
  const onnx::ModelProto cancelling =
      ParseModel(R"(g (float[64] x) => (float[64] y) <float k = {4096}> {
    s = Softmax(x)  t = Add(s, x)  up = Add(t, k)  m = Neg(up)  y = Sum(m, k) })");
  const v1::Report report = Must(Run("to_float16", cancelling));
  EXPECT_THAT(report.chain(), HasSubstr("keep_harmful=true"));
  EXPECT_THAT(report.warnings(), ::testing::Contains(HasSubstr("the job ran again")));
  EXPECT_LT(report.verification().emulated_outputs(0).rms_error(), 0.1);
}

TEST_F(DefaultCheck, WritesNothingThatFailsAndNamesTheWayOut) {
  // One row takes up each column's grid, and meets only zeros.
  onnx::ModelProto drowned =
      WithWeights("g (float[4,64] x) => (float[4,64] y) { h = Mul(x, gain)  y = MatMul(h, w) }",
                  {{"gain", {64}}, {"w", {64, 64}}});
  Scale(drowned, "gain", 0, 1, 0);
  Scale(drowned, "w", 0, 64, 1e6);
  EXPECT_THAT(Run("quantize_dynamic", drowned), Fails(Reason::kOutputsDiffer, "`no_verify`"));
  more_.mutable_start()->mutable_trials()->set_run_memory_bytes(1024);
  EXPECT_THAT(Run("to_float16"), AllOf(Fails(Reason::kLimitExceeded, "`run_memory`"),
                                       Fails(Reason::kLimitExceeded, "`no_verify`")));
  EXPECT_THAT(sandbox_.List("out"), ::testing::IsEmpty());
}

TEST_F(DefaultCheck, WritesWhatTheRuntimeCannotRunAndSaysSo) {
  const onnx::ModelProto custom = ParseModel(R"(<ir_version: 8, opset_import: ["" : 17, "own" : 1]>
    g (float[4] x) => (float[4] y) { t = Tanh(x)  y = own.Unknown(t) })");
  EXPECT_THAT(Must(Run("to_float16", custom)).verification().caveat(), HasSubstr("not verified"));
  EXPECT_THAT(ConvertVerified("to_float16", custom), Fails(Reason::kNotVerified, ""));
}

TEST_F(DefaultCheck, AStateDecidesThroughTheNextStep) {
  // The state's own error is not gross, and the next step's output makes much of it.
  const auto streaming = [](std::string_view gain) {
    return absl::Substitute(
        R"(g (float[1,8] x, float[1,8] state) => (float[1,8] y, float[1,8] stateN) <float16 h = {$0}, float k = {50}> {
      gain = Cast <to = 1> (h)  stateN = Mul(x, gain)  d = Sub(state, x)  e = Mul(d, k)  y = Add(e, x) })",
        gain);
  };
  limits().set_max_rms_error(0.3);
  EXPECT_THAT(CompareText(streaming("15360"), streaming("15360")), Passes());
  EXPECT_THAT(CompareText(streaming("15360"), streaming("15460")),
              HasVerdict(v1::VERDICT_DIFFERS, "in a second step"));
}

TEST_F(DefaultCheck, ASecondStepThatDoesNotFitIsRefused) {
  // The square of the past takes 16 MiB once that has the first step's positions.
  const onnx::ModelProto growing = ParseModel(
      R"(g (float[1,2048] x, float[1,past_length] past) => (float[1,2048] y, float[1,total] present) {
      present = Concat <axis = 1> (past, x)  t = Transpose(past)  square = MatMul(t, past)
      sum = ReduceSum(square)  y = Add(x, sum) })");
  AddSample("s/x.npy", Npy("<f4", "1, 2048", std::string(8192, '\x3c')));
  AddSample("s/past.npy", Npy("<f4", "1, 1", std::string(4, '\x3c')));
  more_.mutable_start()->mutable_trials()->set_run_memory_bytes(8 * kMiB);
  EXPECT_THAT(Compare(growing, growing), AllOf(Fails(Reason::kLimitExceeded, "in a second step"),
                                               Fails(Reason::kLimitExceeded, "`run_memory`")));
  more_.mutable_start()->mutable_trials()->set_run_memory_bytes(64 * kMiB);
  EXPECT_THAT(Must(Compare(growing, growing)), Passes());
}

TEST_F(DefaultCheck, AMaskIsTriedAndNeverGuessedInPlaceOfAMisspeltOne) {
  const auto masked = [](std::string_view nodes) {
    return ParseModel(absl::StrCat(
        "g (float[2,8] x, int64[2,8] attention_mask) => (float[2,8] y) {", nodes, "}"));
  };
  const onnx::ModelProto sound = masked("m = Cast <to = 1> (attention_mask)  y = Mul(x, m)");
  EXPECT_EQ(Must(Compare(sound, masked("y = Identity(x)"))).verdict(), v1::VERDICT_DIFFERS);
  AddSample("s/x.npy", Npy("<f4", "2, 8", std::string(64, '\0')));
  AddSample("s/attn_mask.npy", Npy("<i8", "2, 8", std::string(128, '\0')));
  EXPECT_THAT(Compare(sound, sound), Fails(Reason::kBadSample, "attn_mask"));
}

TEST_F(DefaultCheck, ALittleNoiseExcusesNoRuin) {
  const auto noisy = [](std::string_view result) {
    return absl::Substitute(R"(g (float[64] x) => (float[64] y) <$0> {
      n = RandomNormalLike <scale = 0.0001> (x)  f = Cast <to = 1> (k)  p = Mul(x, f)  y = Add(p, n) })",
                            result);
  };
  EXPECT_THAT(CompareText(noisy("float k = {1}"), noisy("float16 k = {15360}")), Passes());
  EXPECT_EQ(CompareText(noisy("float k = {1}"), noisy("float16 k = {0}")).verdict(),
            v1::VERDICT_DIFFERS);
}

TEST_F(DefaultCheck, PixelsAreNoLabelsAndTinyConfidencesAreAlike) {
  AddNoise(4, {4096});
  Must(Run(
      "to_float16",
      ParseModel(
          R"(g (float[4096] x) => (uint8[4096] y, float[4096] p) <float k = {127}, float low = {-18}> {
    t = Tanh(x)  m = Mul(t, k)  a = Add(m, k)  y = Cast <to = 2> (a)  s = Add(t, low)  p = Sigmoid(s) })")));
}

TEST_F(DefaultCheck, SamplesMayBeForAnExtractedPart) {
  AddSample("s/h1.npy", Npy("<f4", "1, 32", BytesOf(std::vector<float>(32, 1))));
  const v1::Verification found = Must(Run("extract(input=h1), quantize_static")).verification();
  EXPECT_THAT(found, Passes());
  EXPECT_THAT(found.warnings(), ::testing::IsEmpty());
}

}  // namespace
}  // namespace onnxmill
