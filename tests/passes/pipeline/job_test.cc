#include <fstream>

#include "tests/support/jobs.h"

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
      ParseModel("g (float[1] x) => (float[5] y) <float[1] w = {2}> { y = Mul(x, w) }");
  EXPECT_THAT(Must(Convert(model, {"compress_weights"})).warnings(),
              ElementsAre(HasSubstr("the input fails ONNX's full check")));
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
