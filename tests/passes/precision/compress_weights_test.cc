#include <limits>

#include "tests/support/pass_harness.h"

namespace onnxmill {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;

constexpr Checks kRounded = {.tolerance = 2e-3};

PassRun CompressAddend(const std::vector<float>& values,
                       std::string_view chain = "compress_weights") {
  onnx::ModelProto model = ParseModel("g (float[1] x) => (float[n] y) { y = Add(x, w) }");
  *model.mutable_graph()->add_initializer() = FloatTensor("w", values);
  return RunPass(chain, model, kRounded);
}

TEST(CompressWeights, StoresHalvesBehindCastsAtTheTop) {
  EXPECT_THAT(RunPass("compress_weights", R"(
    g (float[2] x) => (float[2] y, float[1] b) <float[2] a = {1, 0.1}, int64[1] i = {1}, float[1] b = {-2}> {
      t = Mul(x, a)
      y = Add(t, b)
    })",
                      kRounded),
              AllOf(Counts("compressed", 2), Counts("bytes_saved", 6), Gives(R"(
    g (float[2] x) => (float[2] y, float[1] b)
    <float16[2] a__fp16_storage = {15360, 11878}, int64[1] i = {1}, float16[1] b__fp16_storage = {49152}> {
      [a__fp16_storage_restore] a = Cast <to = 1> (a__fp16_storage)
      [b__fp16_storage_restore] b = Cast <to = 1> (b__fp16_storage)
      t = Mul(x, a)
      y = Add(t, b)
    })")));
}

TEST(CompressWeights, ReachesIntoBranchesAndFunctions) {
  const PassRun run = RunPass("compress_weights", R"(
    <ir_version: 8, opset_import: ["" : 17, "local" : 1]>
    g (bool c, float[1] x) => (float[1] y) {
      y = If(c) <then_branch = a () => (float[1] t) <float[1] w = {2}> { t = Mul(x, w) },
                 else_branch = b () => (float[1] e) <float[1] w = {3}> { e = local.F(c, w) }>
    }
    <domain: "local", opset_import: ["" : 17]>
    F (c, v) => (r) {
      r = If(c) <then_branch = a () => (float[1] p) { p = Neg(v) },
                 else_branch = b () => (float[1] q) <float[1] k = {5}> { q = Add(v, k) }>
    })");
  EXPECT_THAT(run, Counts("compressed", 3));
  EXPECT_THAT(OpTypes(run.model.graph().node(0).attribute(1).g()), ElementsAre("Cast", "F"));
}

TEST(CompressWeights, TakesNoNameThatIsInUse) {
  const PassRun run = RunPass("compress_weights", R"(
    g (bool c, float[1] x) => (float[1] y) <float[1] w = {2}> {
      [w__fp16_storage_1_restore] y = If(c) <
        then_branch = a () => (float[1] w__fp16_storage) { w__fp16_storage = Mul(x, w) },
        else_branch = b () => (float[1] e) { e = Neg(x) }>
    })");
  EXPECT_THAT(Names(run.model.graph().initializer()), ElementsAre("w__fp16_storage_1"));
  EXPECT_EQ(run.model.graph().node(0).name(), "w__fp16_storage_1_restore_1");
}

TEST(CompressWeights, KeepsAnIr3ModelsInitializersListedAsInputs) {
  const PassRun run = RunPass("compress_weights", R"(
    <ir_version: 3, opset_import: ["" : 8]>
    g (float[1] w = {2}, float[1] x) => (float[1] y) { y = Mul(x, w) })");
  EXPECT_THAT(Names(run.model.graph().input()), ElementsAre("x", "w__fp16_storage"));
  EXPECT_EQ(run.model.ir_version(), 3);
}

TEST(CompressWeights, LeavesWhatFloat16CannotHold) {
  EXPECT_THAT(CompressAddend({1, std::numeric_limits<float>::quiet_NaN()}),
              Counts("skipped_non_finite", 1));
  EXPECT_THAT(CompressAddend({1, -std::numeric_limits<float>::infinity()}),
              Counts("skipped_non_finite", 1));
  EXPECT_THAT(CompressAddend({1, -65504.01F}), Counts("skipped_out_of_range", 1));
  EXPECT_THAT(CompressAddend({0, 6.1e-5F}), AllOf(IsUnchanged(), Counts("skipped_tiny", 1)));
}

TEST(CompressWeights, TakesTheEdgesOfTheRange) {
  EXPECT_THAT(CompressAddend({65504, 1e-12F}), Counts("compressed", 1));
  EXPECT_THAT(CompressAddend({0x1p-14F}), Counts("compressed", 1));
  EXPECT_THAT(CompressAddend({0, -0.0F}), Counts("compressed", 1));
}

TEST(CompressWeights, LeavesTensorsBelowMinBytes) {
  EXPECT_THAT(CompressAddend({1, 2}, "compress_weights(min_bytes=9)"),
              Counts("skipped_below_min_bytes", 1));
  EXPECT_THAT(CompressAddend({1, 2}, "compress_weights(min_bytes=8)"), Counts("compressed", 1));
}

TEST(CompressWeights, LeavesADefaultAndNamesTheWayOut) {
  EXPECT_THAT(RunPass("compress_weights",
                      "g (float[1] x, float[1] w = {2}) => (float[1] y) { y = Mul(x, w) }"),
              AllOf(IsUnchanged(), Counts("skipped_overridable", 1),
                    Warns("remove_initializer_from_input")));
}

TEST(CompressWeights, LeavesWhatTrainingUpdates) {
  onnx::ModelProto model =
      ParseModel("g (float[1] x) => (float[1] y) <float[1] w = {2}> { y = Mul(x, w) }");
  model.add_training_info()->add_update_binding()->set_key("w");
  EXPECT_THAT(RunPass("compress_weights", model), Counts("skipped_overridable", 1));
}

TEST(CompressWeights, LeavesBothSidesOfAShadowedName) {
  EXPECT_THAT(RunPass("compress_weights", R"(
    g (bool c, float[1] x) => (float[1] y) <float[1] w = {2}> {
      y = If(c) <then_branch = a () => (float[1] t) <float[1] w = {3}> { t = Mul(x, w) },
                 else_branch = b () => (float[1] e) { e = Add(x, w) }>
    })"),
              AllOf(IsUnchanged(), Counts("skipped_shadowed", 2)));
}

TEST(CompressWeights, LeavesScalesAndBounds) {
  EXPECT_THAT(RunPass("compress_weights", R"(
    g (float[1, 1, 10, 10] x) => (float[1, 1, ?, ?] y, float[?] r, float[1, 1, 10, 10] d)
    <float[4] scales = {1, 1, 1.3001, 1.3001}, float from = {0}, float to = {2049}, float by = {1},
     float step = {0.0123}> {
      y = Resize(x, "", scales)
      r = Range(from, to, by)
      q = QuantizeLinear(x, step)
      d = DequantizeLinear(q, step)
    })"),
              AllOf(IsUnchanged(), Counts("skipped_steering", 5)));
}

TEST(CompressWeights, CompressesConstantsOnRequestAndOtherwiseSaysSo) {
  onnx::ModelProto model = ParseModel(R"(
    g (float[1] x) => (float[300] y) { w = Constant <value = float {0}> ()  y = Mul(x, w) })");
  *model.mutable_graph()->mutable_node(0)->mutable_attribute(0)->mutable_t() =
      NoiseTensor("", {300});
  EXPECT_THAT(RunPass("compress_weights", model), AllOf(IsUnchanged(), Warns("constants=true")));
  EXPECT_THAT(OpTypes(RunPass("compress_weights(constants)", model, kRounded).model.graph()),
              ElementsAre("Constant", "Cast", "Mul"));
}

TEST(CompressWeights, ImportsTheDefaultDomainForItsCasts) {
  const PassRun run = RunPass("compress_weights", R"(
    <ir_version: 8, opset_import: ["com.microsoft" : 1]>
    g (float[2] x) => (float[2] y) <float[2] b = {1, 2}> { y = com.microsoft.BiasGelu(x, b) })");
  EXPECT_THAT(run, Counts("compressed", 1));
  EXPECT_EQ(run.model.opset_import_size(), 2);
}

TEST(CompressWeights, AddsNoCastThatRuntimesLack) {
  EXPECT_THAT(RunPass("compress_weights", R"(
    <ir_version: 3, opset_import: ["" : 5]>
    g (float[1, 1] x, float[1, 1] w = {2}) => (float[1, 1] y) { y = MatMul(x, w) })"),
              AllOf(IsUnchanged(), Warns("convert_opset")));
}

}  // namespace
}  // namespace onnxmill
