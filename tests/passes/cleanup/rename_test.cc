#include "tests/support/pass_harness.h"

namespace onnxmill {
namespace {

constexpr Checks kOtherNames = {.same_outputs = false, .idempotent = false};

constexpr std::string_view kToRename = R"(
  g (bool c, float[1] a, float[1] b) => (float[1] y) <float[1] d> {
    d = Sub(a, b)
    y = If(c) <then_branch = p () => (t) { t = Add(a, d) }, else_branch = q () => (e) { e = Neg(b) }>
  })";

TEST(Rename, SwapsNamesAlsoWhereBranchesReadThem) {
  EXPECT_THAT(RunPass("rename(from=a, to=b, from=b, to=a)", kToRename, kOtherNames), Gives(R"(
    g (bool c, float[1] b, float[1] a) => (float[1] y) <float[1] d> {
      d = Sub(b, a)
      y = If(c) <then_branch = p () => (t) { t = Add(b, d) }, else_branch = q () => (e) { e = Neg(a) }>
    })"));
}

TEST(Rename, MovesInnerValuesOutOfTheWay) {
  EXPECT_THAT(RunPass("rename(from=a, to=t, from=y, to=d)", kToRename, kOtherNames), Gives(R"(
    g (bool c, float[1] t, float[1] b) => (float[1] d) <float[1] d_1> {
      d_1 = Sub(t, b)
      d = If(c) <then_branch = p () => (t_1) { t_1 = Add(t, d_1) }, else_branch = q () => (e) { e = Neg(b) }>
    })"));
}

TEST(Rename, SaysWhatIsWrong) {
  EXPECT_THAT(RunPass("rename(from=d, to=z)", kToRename),
              Fails(Reason::kCannotConvert, R"(It has: "c", "a", "b", "y".)"));
  EXPECT_THAT(RunPass("rename(from=a, to=y)", kToRename),
              Fails(Reason::kCannotConvert, "two inputs or outputs"));
  EXPECT_THAT(RunPass("rename(from=a, to=)", kToRename), Fails(Reason::kBadOption, "empty"));
  EXPECT_THAT(RunPass("rename(from=a, to=m, from=a, to=n)", kToRename),
              Fails(Reason::kBadOption, "twice"));
}

}  // namespace
}  // namespace onnxmill
