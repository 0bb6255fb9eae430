#include "engine/runtime/session.h"

#include <array>

#include "gmock/gmock.h"
#include "tests/support/protos.h"
#include "tests/support/status.h"

namespace onnxmill {
namespace {

using ::testing::ElementsAre;
using ::testing::Optional;

absl::StatusOr<std::vector<NamedValue>> RunOn(std::string_view text, const Tensor& x) {
  ABSL_ASSIGN_OR_RETURN(const RuntimeSession session,
                        RuntimeSession::Load(ParseModel(text).SerializeAsString()));
  return session.Run(std::array{NamedValue{"x", {x}}});
}

Tensor Pair() { return Tensor::OfInts(std::array<int64_t, 2>{3, -4}, std::array<int64_t, 1>{2}); }

TEST(RuntimeSession, ResultsOutliveTheSession) {
  const auto outputs =
      Must(RunOn("g (int64[n] x) => (int64[n] b, int64 a) { b = Neg(x) a = Size(x) }", Pair()));
  EXPECT_THAT(outputs, ElementsAre(::testing::Field(&NamedValue::name, "b"),
                                   ::testing::Field(&NamedValue::name, "a")));
  EXPECT_THAT(Must(outputs[0].parts[0].ReadInts()), Optional(ElementsAre(-3, 4)));
  EXPECT_EQ(outputs[1].parts[0].rank(), 0);
}

TEST(RuntimeSession, PassesStringsBothWays) {
  const Tensor text =
      Must(RunOn("g (int64[n] x) => (string[n] y) { y = Cast <to = 8> (x) }", Pair()))[0].parts[0];
  EXPECT_THAT(text.header().string_data(), ElementsAre("3", "-4"));
  EXPECT_THAT(Must(Must(RunOn("g (string[n] x) => (int64[n] y) { y = Cast <to = 7> (x) }", text))[0]
                       .parts[0]
                       .ReadInts()),
              Optional(ElementsAre(3, -4)));
}

TEST(RuntimeSession, GivesASequenceAsItsTensors) {
  const auto outputs =
      Must(RunOn("g (int64[n] x) => (seq(int64[n]) y) { y = SequenceConstruct(x, x) }", Pair()));
  ASSERT_THAT(outputs[0].parts, ::testing::SizeIs(2));
  EXPECT_THAT(Must(outputs[0].parts[1].ReadInts()), Optional(ElementsAre(3, -4)));
}

TEST(RuntimeSession, FailuresAreStatusesAndPrintNothing) {
  ::testing::internal::CaptureStderr();
  EXPECT_TRUE(HasReason(RuntimeSession::Load("no model").status(), Reason::kCannotConvert));
  for (const char* text : {"g (int64[n] x) => (int64[n] y) { y = Gather(x, x) }",
                           "g (int64[n] x) => (int64[n] y) { y = NoSuchOperator(x) }"}) {
    EXPECT_TRUE(HasReason(RunOn(text, Pair()).status(), Reason::kCannotConvert)) << text;
  }
  EXPECT_EQ(::testing::internal::GetCapturedStderr(), "");
}

TEST(RuntimeSession, MessagesHaveNoPlacesInItsSource) {
  EXPECT_EQ(
      WithoutSourcePlaces("Reshape node. Status Message: /b/onnxruntime/core/reshape_helper.h:45 "
                          "onnxruntime::ReshapeHelper::ReshapeHelper(const "
                          "onnxruntime::TensorShape&, bool) size == 1 was false.\nShape:{8}"),
      "Reshape node. Status Message: size == 1 was false. Shape:{8}");
  EXPECT_EQ(WithoutSourcePlaces("matmul_helper.h:59 Compute MatMul mismatch (3 and 4)"),
            "Compute MatMul mismatch (3 and 4)");
}

}  // namespace
}  // namespace onnxmill
