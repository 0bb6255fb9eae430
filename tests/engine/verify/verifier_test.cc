#include "protocol/input_files.h"
#include "tests/support/jobs.h"
#include "worker/verification.h"

namespace onnxmill {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Pair;
using ::testing::UnorderedElementsAre;

MATCHER_P2(HasVerdict, verdict, text, "") {
  *result_listener << arg.DebugString();
  return arg.verdict() == verdict && arg.reason().find(text) != std::string::npos;
}

auto Passes() { return HasVerdict(v1::VERDICT_PASSED, ""); }

// As numpy.save writes it.
std::string Npy(std::string_view type, std::string_view shape, std::string_view bytes,
                bool fortran = false) {
  const std::string header =
      absl::StrCat("{'descr': '", type, "', 'fortran_order': ", fortran ? "True" : "False",
                   ", 'shape': (", shape, "), }\n");
  return absl::StrCat(std::string("\x93NUMPY\x01\0", 8),
                      std::string{static_cast<char>(header.size()), 0}, header, bytes);
}

class VerifierTest : public JobTest {
 protected:
  absl::StatusOr<v1::Verification> Compare(const onnx::ModelProto& first,
                                           const onnx::ModelProto& second) {
    worker::v1::Job job = more_;
    *job.mutable_inputs() =
        AsInputFiles(Must(FindModelFiles(sandbox_.Write("first", first.SerializeAsString()))));
    *job.mutable_other() =
        AsInputFiles(Must(FindModelFiles(sandbox_.Write("second", second.SerializeAsString()))));
    job.set_output_folder(sandbox_.path().native());
    ABSL_ASSIGN_OR_RETURN(const worker::v1::JobResult result, CompareModels(job));
    return result.report().verification();
  }

  v1::Verification CompareText(std::string_view first, std::string_view second) {
    return Must(Compare(ParseModel(first), ParseModel(second)));
  }

  absl::StatusOr<v1::Report> ConvertVerified(std::string_view chain,
                                             const onnx::ModelProto& model) {
    more_.mutable_verify();
    return Convert(model, {.chain = chain, .more = more_});
  }

  void AddSample(const std::string& name, std::string_view bytes) {
    worker::v1::InputFile& file = *more_.add_samples();
    file.set_name(name);
    file.set_path(sandbox_.Write(name, bytes).native());
  }

  worker::v1::Job more_;
};

TEST_F(VerifierTest, FindsOneSpoiledWeight) {
  const onnx::ModelProto model = MatMulChain(3, 64);
  EXPECT_THAT(Must(Compare(model, model)), Passes());
  onnx::ModelProto spoiled = model;
  spoiled.mutable_graph()->mutable_initializer(1)->mutable_raw_data()->at(4003) ^= '\x80';
  EXPECT_THAT(Must(Compare(model, spoiled)),
              HasVerdict(v1::VERDICT_DIFFERS, "`max_error` is 0.0001"));
  more_.mutable_verify()->mutable_tolerance()->set_max_error(10);
  EXPECT_THAT(Must(Compare(model, spoiled)), HasVerdict(v1::VERDICT_DIFFERS, "`min_cosine`"));
  more_.mutable_verify()->mutable_tolerance()->set_min_cosine(0.5);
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
  more_.mutable_verify()->set_allow_unverified(true);
  EXPECT_THAT(Must(ConvertVerified("", unknown)).warnings(),
              ElementsAre(HasSubstr("not verified")));
}

// ONNX Runtime's CPU provider never rounds between these nodes, so its own outputs agree.
TEST_F(VerifierTest, FindsAnOverflowThatTheCpuHides) {
  const onnx::ModelProto model = ParseModel(R"(g (float[8] x) => (float[8] y) <float k = {1000}> {
      a = Mul(x, k)  [grow] b = Mul(a, k)  c = Div(b, k)  y = Div(c, k) })");
  EXPECT_THAT(ConvertVerified("to_float16", model),
              AllOf(Fails(Reason::kOutputsDiffer, "Mul node \"grow\" reaches"),
                    Fails(Reason::kOutputsDiffer, "calibrate")));
  EXPECT_THAT(sandbox_.List("out"), IsEmpty());

  Must(Convert(model, {"to_float16"}));
  EXPECT_EQ(Must(Compare(model, LoadModel(output()))).outputs(0).verdict(), v1::VERDICT_PASSED);
  EXPECT_THAT(Must(ConvertVerified("to_float16(calibrate)", model)).verification(), Passes());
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
  more_.mutable_verify()->set_allow_unverified(true);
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

TEST_F(VerifierTest, MakesUpInputsThatADecoderTakes) {
  const onnx::ModelProto model = ParseModel(R"(
      g (int64[batch, length] input_ids, float[batch, past_length] past, int64[batch, "past_length + 1"] attention_mask)
          => (float[batch, ?] y) <float[3] table = {1, 2, 3}> {
        now = Gather(table, input_ids)  all = Concat <axis = 1> (past, now)  m = Cast <to = 1> (attention_mask)  y = Div(all, m) })");
  EXPECT_THAT(Must(Compare(model, model)).dims(),
              UnorderedElementsAre(Pair("batch", 1), Pair("length", 1), Pair("past_length", 4),
                                   Pair("past_length + 1", 5)));
  more_.mutable_trials()->mutable_dims()->insert({{"length", 3}, {"past_length+1", 7}});
  EXPECT_THAT(Must(Compare(model, model)), Passes());
  (*more_.mutable_trials()->mutable_dims())["length"] = 2;
  EXPECT_THAT(Must(Compare(model, model)), HasVerdict(v1::VERDICT_NOT_VERIFIED, "`dims`"));
  (*more_.mutable_trials()->mutable_dims())["lenght"] = 2;
  EXPECT_THAT(Compare(model, model), Fails(Reason::kBadUsage, "\"lenght\""));
}

TEST_F(VerifierTest, ReadsSamplesAsPeopleSaveThem) {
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

TEST_F(VerifierTest, RefusesABadSampleWithWhatWasExpected) {
  const onnx::ModelProto model =
      ParseModel("g (float[n,1] x, float[1] z) => (float[n,1] y) { y = Add(x, z) }");
  const std::string one = BytesOf(std::vector{1.0F});
  const std::vector<std::array<std::string, 3>> samples = {
      {"s/image.npy", Npy("<f4", "1, 1", one),
       R"(The model takes "x" float32[n,1], "z" float32[1].)"},
      {"s/x.npy", Npy("<f8", "1, 1", one + one),
       R"(is float64[1,1], but the input "x" takes float32[n,1])"},
      {"s/x.npy", Npy("<f4", "1, 2", one + one), "is float32[1,2], but"},
      {"s/x.npy", Npy("<f4", "1, 1", one), R"(has no file for the input "z")"},
      {"s/x.npy", Npy("<f4", "9999999999, 1", one), "cut short"},
      {"s/x.npy", Npy("|O", "1, 1", one), "objects"},
      {"s/x.npy", "1.0, 2.0, 3.0, 4.0", "numpy.save"},
      {"s/input_0.pb", "\xFF\xFF", "TensorProto"}};
  for (const auto& [name, bytes, problem] : samples) {
    more_.clear_samples();
    AddSample(name, bytes);
    EXPECT_THAT(Compare(model, model), Fails(Reason::kBadSample, problem));
  }
}

TEST_F(VerifierTest, RefusesAModelThatWouldNotFitInMemory) {
  more_.mutable_limits()->set_worker_memory_bytes(129 * kMiB);
  EXPECT_THAT(ConvertVerified("", MatMulChain(2, 512)),
              Fails(Reason::kLimitExceeded, "--worker-memory"));
}

}  // namespace
}  // namespace onnxmill
