#include "tests/support/pass_harness.h"
#include "tests/support/verifying.h"

namespace onnxmill {
namespace {

constexpr Checks kNewInput = {.same_outputs = false, .idempotent = false};
constexpr std::string_view kImage = "g (float[n,3,4,2] x) => (float[n,3,4,2] y) { y = Neg(x) }";

class AddPreprocessing : public VerifierTest {
 protected:
  static PassRun Add(std::string_view options, std::string_view text = kImage) {
    return RunPass(absl::StrCat("add_preprocessing(", options, ")"), text, kNewInput);
  }
};

TEST_F(AddPreprocessing, ComputesWhatAScriptWould) {
  const PassRun run = Add("mean=1, mean=2, mean=3, std=2, std=4, std=8, reverse_channels");
  const onnx::ModelProto by_hand = ParseModel(R"(g (uint8[n,4,2,3] x) => (float[n,3,4,2] y)
    <int64[3] bgr = {2, 1, 0}, float[3] mean = {1, 2, 3}, float[3] std = {2, 4, 8}> {
      rgb = Gather <axis = 3> (x, bgr)  f = Cast <to = 1> (rgb)  c = Sub(f, mean)  s = Div(c, std)
      t = Transpose <perm = [0, 3, 1, 2]> (s)  y = Neg(t) })");
  EXPECT_THAT(Must(Compare(by_hand, run.model)), Passes());
}

TEST_F(AddPreprocessing, AlphaStaysLast) {
  const onnx::ModelProto rgba =
      ParseModel("g (float[1,4,2,2] x) => (float[1,4,2,2] y) { y = Neg(x) }");
  const onnx::ModelProto by_hand = ParseModel(R"(g (uint8[1,2,2,4] x) => (float[1,4,2,2] y)
    <int64[4] bgra = {2, 1, 0, 3}, float[4] mean = {1, 2, 3, 4}> {
      p = Gather <axis = 3> (x, bgra)  f = Cast <to = 1> (p)  c = Sub(f, mean)
      t = Transpose <perm = [0, 3, 1, 2]> (c)  y = Neg(t) })");
  Must(
      ConvertVerified("add_preprocessing(mean=1, mean=2, mean=3, mean=4, reverse_channels)", rgba));
  EXPECT_THAT(Must(Compare(by_hand, LoadModel(output()))), Passes());
}

TEST_F(AddPreprocessing, AddsOnlyWhatIsNeeded) {
  EXPECT_THAT(Add("type=float32, layout=nchw"), IsUnchanged());
  EXPECT_THAT(OpTypes(Add("std=255", "g (float[1,8,8,3] x) => (float[1,8,8,3] y) { y = Neg(x) }")
                          .model.graph()),
              ::testing::ElementsAre("Cast", "Div", "Neg"));
}

TEST_F(AddPreprocessing, VerifyFollowsEveryForm) {
  for (const char* type : {"uint8", "float32"}) {
    for (const char* layout : {"nhwc", "nchw"}) {
      for (const char* rest : {")", ", reverse_channels), rename(from=x, to=pixels)"}) {
        const std::string chain =
            absl::StrCat("add_preprocessing(mean=9, mean=99, mean=199, std=50, type=", type,
                         ", layout=", layout, rest);
        EXPECT_THAT(Must(ConvertVerified(chain, ParseModel(kImage))).verification(), Passes())
            << chain;
      }
    }
  }
}

TEST_F(AddPreprocessing, SamplesMayBePixelsOrNormalized) {
  AddSample("pixels/x.npy", Npy("|u1", "1, 4, 2, 3", "abcdefghijklmnopqrstuvwx"));
  AddNoise(1, {1, 3, 4, 2});
  const v1::Verification found =
      Must(ConvertVerified("add_preprocessing(mean=128, std=64)", ParseModel(kImage)))
          .verification();
  EXPECT_THAT(found, Passes());
  EXPECT_EQ(found.samples(), 2);
}

TEST_F(AddPreprocessing, FindsTheChannelsOfALowImage) {
  const PassRun four_rows =
      Add("mean=1, mean=2, mean=3", "g (float[1,4,8,3] x) => (float[1,4,8,3] y) { y = Neg(x) }");
  EXPECT_THAT(GraphText(four_rows.model), ::testing::HasSubstr("uint8[1,4,8,3] x"));
  EXPECT_THAT(four_rows.warnings, ::testing::IsEmpty());
  EXPECT_THAT(
      Add("",
          "g (float[1,3,8,3] x) => (float[1,3,3,8] y) { y = Transpose <perm = [0, 3, 1, 2]> (x) }"),
      Counts("inputs_preprocessed", 1));
  EXPECT_THAT(Add("", "g (float[1,3,8,3] x) => (float[1,3,8,3] y) { y = Neg(x) }"),
              Fails(Reason::kCannotConvert, "first or last"));
}

TEST_F(AddPreprocessing, RefusesWhatCannotBeRight) {
  EXPECT_THAT(Add("std=0"), Fails(Reason::kBadOption, "std cannot be 0"));
  EXPECT_THAT(Add("mean=1, mean=2, mean=3, mean=4"),
              Fails(Reason::kCannotConvert, "has 3 channels"));
  EXPECT_THAT(Add("input=X1").status.message(), ::testing::HasSubstr("\"x\""));
  EXPECT_THAT(Add("", "g (float[1,8] x) => (float[1,8] y) { y = Neg(x) }"),
              Fails(Reason::kCannotConvert, "no image"));
  for (const char* statistics : {"mean=0.5, std=0.2", "std=0.5", "mean=0.5"}) {
    EXPECT_THAT(Add(statistics), Fails(Reason::kBadOption, "Multiply both by 255"));
    EXPECT_THAT(Add(absl::StrCat(statistics, ", type=float32")), Counts("inputs_preprocessed", 1));
  }
}

}  // namespace
}  // namespace onnxmill
