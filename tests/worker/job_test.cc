#include <fstream>

#include "tests/support/jobs.h"
#include "tests/support/models.h"

namespace onnxmill {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

// Adds a pass "spoil" that edits the last node with `edit`.
template <void (*edit)(Node&)>
JobSettings WithSpoiler(std::string_view chain) {
  JobSettings settings = {chain};
  settings.passes.push_back({.name = "spoil", .run = [](Model& model, PassContext& context) {
                               edit(const_cast<Node&>(model.graph().node_list().back()));
                               context.Count("spoiled");
                               return absl::OkStatus();
                             }});
  return settings;
}

void MakeLogical(Node& node) { node.header().set_op_type("Not"); }
void ReadNothing(Node& node) { node.set_input(0, &node.graph().NewValue("undefined")); }

using NeverWorseTest = JobTest;

TEST_F(NeverWorseTest, NamesThePassThatBrokeTheModelAndWritesNothing) {
  const auto model =
      ParseModel("g (float[1] x) => (float[1] y) <float[1] w = {2}> { t = Mul(x, w)  y = Neg(t) }");
  EXPECT_THAT(
      Convert(model, WithSpoiler<MakeLogical>("compress_weights, spoil, compress_exact_constants")),
      Fails(Reason::kPassBrokeModel, "spoil broke the model"));
  EXPECT_THAT(Convert(model, WithSpoiler<MakeLogical>("check, spoil")),
              Fails(Reason::kPassBrokeModel, "spoil"));
  EXPECT_THAT(sandbox_.List("out"), IsEmpty());
}

TEST_F(NeverWorseTest, OnlyWarnsOfAFaultThatTheInputHad) {
  const auto model =
      ParseModel("g (float[1] x) => (int64[1] y) <float[1] w = {2}> { y = Mul(x, w) }");
  EXPECT_THAT(Must(Convert(model, {"compress_weights"})).warnings(),
              ElementsAre(HasSubstr("the input fails ONNX's full check")));
}

TEST_F(NeverWorseTest, FollowsARecordThatOnnxDisputesToAnotherNode) {
  const auto model = ParseModel(R"(g (float[1,3,1] a, float[2,2,4] b) => (float[2,3,4] y) {
    y = Einsum <equation = "bik,bkj->bij"> (a, b) })");
  EXPECT_THAT(Must(Convert(model, {"to_float16"})).warnings(),
              ::testing::Contains(HasSubstr("the input fails")));
}

TEST_F(NeverWorseTest, CorrectsAnOutputThatIsDeclaredWrongly) {
  const auto model =
      ParseModel("g (float[1] x) => (float[5] y) <float[1] w = {2}> { y = Mul(x, w) }");
  EXPECT_THAT(Must(Convert(model, {"compress_weights"})).warnings(),
              ElementsAre(HasSubstr("It is now [1]")));
}

TEST_F(NeverWorseTest, SeesANewFaultBehindAnOldOne) {
  for (const char* text :
       {"g (float[1] x) => (float[5] old, float[1] y) { old = Abs(x)  y = Neg(x) }",
        "g (float[1] x) => (float[] old, float[1] y) { old = Abs(x)  y = Neg(x) }"}) {
    EXPECT_THAT(Convert(ParseModel(text), WithSpoiler<MakeLogical>("spoil")),
                Fails(Reason::kPassBrokeModel, "Not"));
    EXPECT_THAT(Convert(ParseModel(text), WithSpoiler<ReadNothing>("spoil")),
                Fails(Reason::kPassBrokeModel, "undefined"));
  }
}

TEST_F(NeverWorseTest, SeesANewFaultBehindAnUnknownOperator) {
  const auto model =
      ParseModel("g (float[1] x) => (float[1] u, float[1] y) { u = Unheard(x)  y = Neg(x) }");
  EXPECT_THAT(Convert(model, WithSpoiler<MakeLogical>("spoil")),
              Fails(Reason::kPassBrokeModel, "Not"));
}

TEST_F(JobTest, ReportsTheModelBeforeAndAfter) {
  const v1::Report report = Must(Convert(MatMulChain(2, 32), {"compress_weights, check"}));
  EXPECT_EQ(report.input().bytes(), std::filesystem::file_size(input()));
  EXPECT_EQ(report.output().bytes(), std::filesystem::file_size(output()));
  EXPECT_EQ(report.input().tensor_bytes().at("float32"), 8192);
  EXPECT_EQ(report.output().tensor_bytes().at("float16"), 4096);
  EXPECT_EQ(report.output().nodes(), 4);
  EXPECT_TRUE(report.passes(0).changed());
  EXPECT_FALSE(report.passes(1).changed());
}

// The error names the pass, so it does not come from a later read.
TEST_F(JobTest, FailsIfAPassCannotReadAConstant) {
  for (const auto& [pass, nodes] : std::vector<std::pair<std::string, std::string>>{
           {"eliminate_no_ops", "y = Mul(x, one)"},
           {"resolve_shapes", "y = Reshape(x, size)"},
           {"eliminate_common_subexpressions", "y = Mul(x, one)"},
           {"fuse_decomposed",
            "a = Add(x, one)  b = Clip(a, one, one)  c = Mul(x, b)  y = Div(c, one)"},
           {"convert_opset(version=12)", "y = ReduceSum(x, size)"},
           {"to_float16", "y = Mul(x, one)"}}) {
    const std::string chain = absl::StrCat("unplug, ", pass);
    JobSettings settings = {chain};
    settings.passes.push_back(
        {.name = "unplug", .run = [](Model& model, PassContext&) {
           model.EditTensors([](Tensor& tensor) {
             tensor = tensor.With(tensor.type(), std::make_shared<Unreadable>(tensor.byte_size()));
           });
           return absl::OkStatus();
         }});
    const auto model = ParseModel(absl::StrCat(
        "g (float[1,1] x) => (y) <float one = {1}, int64[1] size = {1}> {", nodes, "}"));
    EXPECT_THAT(Convert(model, settings),
                Fails(Reason::kIoError, pass.substr(0, pass.find('(')) + ": the disk is gone"));
  }
}

TEST_F(JobTest, GivesAPassAFloatOptionWithAllItsDigits) {
  static double given = 0;
  JobSettings settings = {"note(share=0.99999995)"};
  settings.passes.push_back({.name = "note",
                             .options = {{"share", OptionType::kFloat}},
                             .run = [](Model&, PassContext& context) {
                               given = context.options().Float("share");
                               return absl::OkStatus();
                             }});
  Must(Convert(MatMulChain(1, 2), settings));
  EXPECT_EQ(given, 0.99999995);
  for (const char* chain : {"note(share=nan)", "note(share=1e999)", "note(share='0,5')"}) {
    settings.chain = chain;
    EXPECT_THAT(Convert(MatMulChain(1, 2), settings),
                Fails(Reason::kBadOption, "must be a number"));
  }
}

TEST_F(JobTest, FailsIfTheInputChangesMeanwhile) {
  static std::filesystem::path victim;
  victim = input();
  JobSettings settings = {"scribble"};
  settings.passes.push_back({.name = "scribble", .run = [](Model&, PassContext&) {
                               std::ofstream(victim, std::ios::app) << "more";
                               return absl::OkStatus();
                             }});
  EXPECT_THAT(Convert(MatMulChain(1, 32), settings),
              Fails(Reason::kInputChanged, "changed during"));
}

}  // namespace
}  // namespace onnxmill
