#include "tests/support/pass_harness.h"

namespace onnxmill {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Not;

constexpr std::string_view kLookup = R"(
  g (int64[2] ids) => (float[2] y) <float[3] table = {5, 6, 7}, int64 one = {1}> {
    next = Add(ids, one)  y = Gather(table, next) })";

TEST(ToInt32, KeepsTheInterfaceUnlessToldNotTo) {
  EXPECT_THAT(OpTypes(RunPass("to_int32", kLookup).model.graph()),
              ElementsAre("Cast", "Add", "Gather"));
  EXPECT_THAT(RunPass("to_int32(keep_io=false)", kLookup), Gives(R"(
    g (int32[2] ids) => (float[2] y) <float[3] table = {5, 6, 7}, int32 one = {1}> {
      next = Add(ids, one)  y = Gather(table, next) })"));
}

TEST(ToInt32, CastsOnlyWhereAnOperatorDemandsInt64) {
  const PassRun run = RunPass("to_int32", R"(
    g (float[n,4] x) => (float[?,?] y) <int64[2] times = {2, 1}, int64[2] over = {1, 2}, int64[1] flat = {-1}> {
      shape = Shape(x)  more = Mul(shape, times)  target = Div(more, over)
      line = Reshape(x, flat)  y = Reshape(line, target) })");
  EXPECT_THAT(OpTypes(run.model.graph()),
              ElementsAre("Shape", "Cast", "Mul", "Div", "Cast", "Reshape", "Reshape"));
}

TEST(ToInt32, ClampsTheBoundsOfASlice) {
  const PassRun run = RunPass("to_int32", R"(
    g (float[n] x) => (float[n] y)
    <int64[1] start = {9223372036854775807}, int64[1] end = {-9223372036854775807}, int64[1] axis = {0}, int64[1] step = {-1}> {
      y = Slice(x, start, end, axis, step) })");
  EXPECT_THAT(run, Counts("bounds_clamped", 2));
  EXPECT_THAT(run.warnings, ::testing::IsEmpty());
  EXPECT_THAT(GraphText(run.model), Not(HasSubstr("int64")));
}

TEST(ToInt32, AConstantThatDoesNotFitKeepsItsArithmetic) {
  const std::string_view text = R"(
    g (int64[4] x) => (float[4] y) <int64 prime = {6364136223}, int64 buckets = {1000}, int64 one = {1}> {
      next = Add(x, one)  mixed = Mul(next, prime)  bucket = Mod(mixed, buckets)  y = Cast <to = 1> (bucket) })";
  EXPECT_THAT(RunPass("to_int32", text),
              AllOf(Warns("int32 cannot hold \"prime\""), Counts("constants_too_large", 1),
                    Counts("nodes_converted", 1)));
}

TEST(ToInt32, ReachesIntoLoopsAndFunctions) {
  const PassRun run = RunPass("to_int32", R"(<ir_version: 8, opset_import: ["" : 17, "own" : 1]>
    g (int64[2] x) => (int64[2] y) <int64 turns = {3}, bool yes = {1}> {
      y = Loop(turns, yes, x) <body = b (int64 i, bool c, int64[2] s) => (bool d, int64[2] t) {
        d = Identity(c)  t = own.Step(s, i) }>
    }
    <domain: "own", opset_import: ["" : 17]> Step (p, n) => (q) { q = Add(p, n) })");
  EXPECT_THAT(GraphText(run.model), HasSubstr("int32[2] s"));
}

TEST(ToInt32, LeavesAModelWithoutIntegersAlone) {
  EXPECT_THAT(RunPass("to_int32", MatMulChain(1, 4)), IsUnchanged());
}

}  // namespace
}  // namespace onnxmill
