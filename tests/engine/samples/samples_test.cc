#include "tests/support/verifying.h"

namespace onnxmill {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Pair;
using ::testing::UnorderedElementsAre;

class SamplesTest : public VerifierTest {};

TEST_F(SamplesTest, MakesUpInputsThatADecoderTakes) {
  const onnx::ModelProto model = ParseModel(R"(
      g (int64[batch, length] input_ids, float[batch, past_length] past, int64[batch, "past_length + 1"] attention_mask)
          => (float[batch, ?] y) <float[3] table = {1, 2, 3}> {
        now = Gather(table, input_ids)  all = Concat <axis = 1> (past, now)  m = Cast <to = 1> (attention_mask)  y = Div(all, m) })");
  EXPECT_THAT(Must(Compare(model, model)).dims(),
              UnorderedElementsAre(Pair("batch", 2), Pair("length", 16), Pair("past_length", 0),
                                   Pair("past_length + 1", 1)));
  more_.mutable_start()->mutable_trials()->mutable_dims()->insert(
      {{"length", 3}, {"past_length", 4}, {"past_length+1", 7}});
  EXPECT_THAT(Must(Compare(model, model)), Passes());
  (*more_.mutable_start()->mutable_trials()->mutable_dims())["length"] = 2;
  EXPECT_THAT(Must(Compare(model, model)), HasVerdict(v1::VERDICT_NOT_VERIFIED, "`dims`"));
  (*more_.mutable_start()->mutable_trials()->mutable_dims())["lenght"] = 2;
  EXPECT_THAT(Compare(model, model), Fails(Reason::kBadUsage, "\"lenght\""));
}

TEST_F(SamplesTest, ReadsSamplesAsPeopleSaveThem) {
  const onnx::ModelProto echo = ParseModel(
      R"(g (float[2,3] "in:0", string[2] t) => (float[2,3] y, string[2] u) { y = Identity("in:0")  u = Identity(t) })");
  const onnx::ModelProto fixed = ParseModel(
      R"(g () => (float[2,3] y, string[2] u) <float[2,3] a = {1, 2, 3, 4, 5, 6}, string[2] b = {"é", "ab"}> { y = Identity(a)  u = Identity(b) })");
  std::string big_endian = BytesOf(std::vector<float>{6, 5, 4, 3, 2, 1});
  std::ranges::reverse(big_endian);
  const std::string words = Npy("<U2", "2,", BytesOf(std::vector<uint32_t>{0xE9, 0, 'a', 'b'}));
  AddSample("a/in_0.npy",
            Npy("<f4", "2, 3", BytesOf(std::vector<float>{1, 4, 2, 5, 3, 6}), /*fortran=*/true));
  AddSample("a/t.npy", words);
  AddSample("b/in:0.NPY", Npy(">f4", "2, 3", big_endian));
  AddSample("b/t.npy", words);
  for (int i = 0; i < 2; ++i) {
    AddSample(absl::StrCat("c/input_", i, ".pb"), fixed.graph().initializer(i).SerializeAsString());
  }
  const v1::Verification found = Must(Compare(echo, fixed));
  EXPECT_THAT(found, Passes());
  EXPECT_EQ(found.samples(), 3);
}

TEST_F(SamplesTest, RefusesABadSampleWithWhatWasExpected) {
  const onnx::ModelProto model =
      ParseModel("g (float[n,1] x, float[1] z) => (float[n,1] y) { y = Add(x, z) }");
  const std::string one = BytesOf(std::vector{1.0F});
  const std::vector<std::array<std::string, 3>> samples = {
      {"s/image.npy", Npy("<f4", "1, 1", one),
       R"(The model takes "x" float32[n,1], "z" float32[1].)"},
      {"s/x.npy", Npy("<i4", "2, 1", one + one),
       R"(is int32[2,1], but the input "x" takes float32[n,1])"},
      {"s/x.npy", Npy("<f8", "1, 1", BytesOf(std::vector{1e39})), "holds 1e+39"},
      {"s/x.npz", "PK\3\4 and no more", "numpy.savez"},
      {"s/x.npy", Npy("<f4", "1, 2", one + one), "is float32[1,2], but"},
      {"s/x.npy", Npy("<f4", "1, 1", one), R"(has no file for the input "z")"},
      {"s/x.npy", Npy("<f4", "9999999999, 1", one), "cut short"},
      {"s/x.npy", Npy("|O", "1, 1", one), "objects"},
      {"s/x.npy", "1.0, 2.0, 3.0, 4.0", "numpy.save"},
      {"s/input_0.pb", RawTensor("x", onnx::TensorProto::FLOAT, {1, 1}, "").SerializeAsString(),
       "no values"},
      {"s/input_0.pb", "\xFF\xFF", "TensorProto"}};
  for (const auto& [name, bytes, problem] : samples) {
    more_.clear_samples();
    AddSample(name, bytes);
    EXPECT_THAT(Compare(model, model), Fails(Reason::kBadSample, problem));
  }
}

TEST_F(SamplesTest, FindsAHeightThatTheModelTakes) {
  onnx::ModelProto model =
      ParseModel("g (float[n,3,?,w] x) => (float[n,3,1,w] y) { y = MatMul(rows, x) }");
  *model.mutable_graph()->add_initializer() = NoiseTensor("rows", {1, 48});
  EXPECT_EQ(Must(Compare(model, model)).dims().at("x[2]"), 48);
}

TEST_F(SamplesTest, ADimensionNamedMinusOneIsNotEmpty) {
  const std::string_view text = R"(g (float["-1",4] x) => (float[?,4] y) { y = Neg(x) })";
  EXPECT_EQ(CompareText(text, text).dims().at("x[0]"), 2);
}

TEST_F(SamplesTest, MakesUpSequencesAndMaps) {
  const auto reading = [](std::string_view op) {
    return absl::StrCat(R"(<ir_version: 8, opset_import: ["" : 17, "ai.onnx.ml" : 1]>
      g (seq(float[2]) s, map(string, float) m) => (float[?] a, float[1,2] b) {
        a = ConcatFromSequence <axis = 0> (s)  v = ai.onnx.ml.DictVectorizer <string_vocabulary = ["p", "q"]> (m)  b = )",
                        op, "(v) }");
  };
  EXPECT_THAT(CompareText(reading("Neg"), reading("Neg")), Passes());
  EXPECT_THAT(CompareText(reading("Neg"), reading("Exp")),
              HasVerdict(v1::VERDICT_DIFFERS, "\"b\""));
}

TEST_F(SamplesTest, ConvertsOtherWidthsAndFillsInWhatFollowsFromTheTokens) {
  const onnx::ModelProto decoder = ParseModel(R"(
      g (int64[b,n] input_ids, int32[b,total] attention_mask, int64[b,n] position_ids, int64[b,n] token_type_ids, float[b,2,past,4] past_key_values)
          => (int64[1,?] y) {
        m = Cast <to = 7> (attention_mask)  s = Shape(past_key_values)  r = Flatten <axis = 0> (s)
        y = Concat <axis = 1> (input_ids, m, position_ids, token_type_ids, r) })");
  const auto giving = [](int count, std::string_view values) {
    return ParseModel(absl::StrCat("g () => (int64[1,?] y) <int64[1,", count, "] c = {", values,
                                   "}> { y = Identity(c) }"));
  };
  AddSample("a/input_ids.npy", Npy("|u1", "1, 2", "\7\6"));
  const v1::Verification found = Must(Compare(decoder, giving(12, "7,6, 1,1, 0,1, 0,0, 1,2,0,4")));
  EXPECT_THAT(found, Passes());
  EXPECT_THAT(found.warnings(), ElementsAre(HasSubstr("\"attention_mask\"")));

  AddSample("a/past_key_values.npy", Npy("<f8", "1, 2, 1, 4", std::string(64, '\0')));
  AddSample("a/labels.npy", Npy("|u1", "1,", "\1"));
  const v1::Verification later =
      Must(Compare(decoder, giving(13, "7,6, 1,1,1, 1,2, 0,0, 1,2,1,4")));
  EXPECT_THAT(later, Passes());
  EXPECT_THAT(later.warnings(1), HasSubstr("no input of the model takes \"a/labels.npy\""));

  AddSample("a/attention_mask.npy",
            Npy("<i8", "1, 1", BytesOf(std::vector<int64_t>{int64_t{1} << 31})));
  EXPECT_THAT(Compare(decoder, decoder), Fails(Reason::kBadSample, "holds 2147483648"));
}

TEST_F(SamplesTest, EachFileIsASampleOfAModelWithOneInput) {
  const onnx::ModelProto model = ParseModel("g (float[n] x) => (float[n] y) { y = Neg(x) }");
  AddSample("photos/cat.npy", Npy("<f4", "2,", BytesOf(Noise(2))));
  AddSample("photos/dog.npy", Npy("<f4", "3,", BytesOf(Noise(3))));
  EXPECT_EQ(Must(Compare(model, model)).samples(), 2);
}

TEST_F(SamplesTest, NameTheInputsAsTheJobsInputDoes) {
  const onnx::ModelProto model = ParseModel(
      "g (float[2] a, float[3] b) => (float[5] y) { c = Concat <axis = 0> (a, b)  y = Tanh(c) }");
  AddSample("s/a.npy", Npy("<f4", "2,", BytesOf(Noise(2))));
  AddSample("s/b.npy", Npy("<f4", "3,", BytesOf(Noise(3))));
  EXPECT_THAT(
      Must(ConvertVerified("rename(from=a, to=b, from=b, to=a), to_float16(calibrate)", model))
          .verification(),
      Passes());
}

}  // namespace
}  // namespace onnxmill
