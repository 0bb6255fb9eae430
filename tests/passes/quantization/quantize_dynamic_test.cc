#include <random>

#include "tests/passes/quantization/int8_test.h"

namespace onnxmill {
namespace {

using ::testing::HasSubstr;
using ::testing::Pair;

class QuantizeDynamic : public Int8Test {};

TEST_F(QuantizeDynamic, WritesWhatOnnxRuntimeFusesAndNeedsNoSamples) {
  for (const int opset : {11, 21}) {
    const onnx::ModelProto model =
        WithWeights(absl::StrCat("<ir_version: 10, opset_import: [\"\" : ", opset, R"(]>
      g (int64[n] ids) => (float[n,100] y) {
        x = Gather(table, ids)  q = MatMul(x, u)  a = Add(q, b)  k = Gemm <transB = 1> (x, u, b)  m = Mul(a, k)
        turned = Transpose(table)  y = MatMul(m, turned) })"),
                    {{"table", {100, 64}}, {"u", {64, 64}}, {"b", {64}}});
    EXPECT_LT(Quantize("quantize_dynamic", model), 0.03);
    EXPECT_THAT(fused(), Pair(3, 3));
    EXPECT_EQ(CountOf("DynamicQuantizeLinear"), 2);
    EXPECT_EQ(counter("tables_tied"), 1);
    EXPECT_LT(report_.output().tensor_bytes().at("float32"), 4096);
  }
}

TEST_F(QuantizeDynamic, KeepsAWeightApartFromItsTransposeThoughTheirScalesAreEqual) {
  onnx::ModelProto model = WithWeights(R"(g (float[n,64] x) => (float[n,64] y) {
      a = MatMul(x, u)  turned = Transpose(u)  y = MatMul(a, turned) })",
                                       {{"u", {64, 64}}});
  std::vector<float> signs(size_t{64} * 64);
  std::ranges::generate(
      signs, [random = std::mt19937(1)]() mutable { return random() % 2 == 0 ? 1 : -1; });
  model.mutable_graph()->mutable_initializer(0)->set_raw_data(BytesOf(signs));
  EXPECT_LT(Quantize("quantize_dynamic", model), 0.03);
}

TEST_F(QuantizeDynamic, TakesAnLstmInBothDirections) {
  const onnx::ModelProto model =
      WithWeights(R"(g (float[5,2,24] x) => (float[5,2,2,16] y) {
      y = LSTM <hidden_size = 16, direction = "bidirectional"> (x, w, r, b) })",
                  {{"w", {2, 64, 24}}, {"r", {2, 64, 16}}, {"b", {2, 128}}});
  EXPECT_LT(Quantize("quantize_dynamic", model), 0.05);
  EXPECT_THAT(fused(), Pair(1, 1));
}

TEST_F(QuantizeDynamic, StoresASharedWeightOnceAndLeavesAConv) {
  const onnx::ModelProto model = WithWeights(R"(g (float[1,64,64] x, bool c) => (float[1,64,64] y) {
      [filter] f = Conv(x, v)  a = MatMul(f, u)
      y = If(c) <then_branch = t () => (float[1,64,64] o) { o = MatMul(a, u) }, else_branch = e () => (float[1,64,64] p) { p = Neg(a) }> })",
                                             {{"u", {64, 64}}, {"v", {64, 64, 1}}});
  EXPECT_LT(Quantize("quantize_dynamic", model), 0.03);
  EXPECT_EQ(counter("layers_quantized"), 2);
  EXPECT_EQ(report_.output().tensor_bytes().at("int8"), 65 * 64);
  EXPECT_THAT(WhyKept("filter"), HasSubstr("quantize_static"));
}

TEST_F(QuantizeDynamic, LeavesAModelWithoutLayersAsItIs) {
  EXPECT_THAT(
      RunPass("quantize_dynamic", "g (float[2,2] x) => (float[2,2] y) { y = MatMul(x, x) }"),
      ::testing::AllOf(IsUnchanged(), Warns("no float32 constant")));
}

TEST_F(QuantizeDynamic, MovesOutliersIntoTheWeights) {
  EXPECT_THAT(ConvertVerified("quantize_dynamic(calibrate)", WithAnOutlier()),
              Fails(Reason::kBadUsage, "`samples`"));
  AddNoise(4, {16, 64});
  limits().set_max_rms_error(1);
  EXPECT_GT(Quantize("quantize_dynamic", WithAnOutlier()), 0.2);
  EXPECT_LT(Quantize("quantize_dynamic(calibrate)", WithAnOutlier()), 0.03);
  EXPECT_EQ(counter("layers_smoothed"), 1);
}

TEST_F(QuantizeDynamic, LeavesTheFewestLayersInFloatThatMeetALimit) {
  AddNoise(3, {2, 64});
  EXPECT_THAT(ConvertVerified("quantize_dynamic(min_cosine=0.999)", WithAnOutlier()),
              Fails(Reason::kBadSample, "at least 4"));
  more_.clear_samples();
  AddNoise(8, {16, 64});
  for (const char* limit : {"min_cosine=0.999", "min_agreement=0.9"}) {
    Quantize(absl::StrCat("quantize_dynamic(", limit, ")"), WithAnOutlier());
    EXPECT_THAT(fused(), Pair(2, 2));
    EXPECT_THAT(WhyKept("second"), HasSubstr("than the limit allows"));
    EXPECT_EQ(counter("held_out_samples"), 4);
  }
  Quantize("quantize_dynamic(calibrate, min_cosine=0.999)", WithAnOutlier());
  EXPECT_THAT(fused(), Pair(3, 3));
  EXPECT_THAT(ConvertVerified("quantize_dynamic(min_cosine=0.9999999)", WithAnOutlier()),
              Fails(Reason::kCannotConvert, "with 1 weight in 8 bits"));
}

// The output is what is left of a row beside its first value, which takes up the row's whole grid.
onnx::ModelProto WithATableThatRoundsBadly(std::string_view last) {
  onnx::ModelProto model = WithWeights(absl::StrCat(R"(g (int64[n] ids) => (float[n,64] y) {
      rows = Gather(table, ids)  rest = Mul(rows, mask)  y = )",
                                                    last, "}"),
                                       {{"table", {16, 64}}, {"mask", {64}}, {"w", {64, 64}}});
  for (size_t row = 0; row < 16; ++row) Scale(model, "table", 64 * row, 1, 1e5F);
  Scale(model, "mask", 0, 1, 0);
  return model;
}

TEST_F(QuantizeDynamic, ALimitHoldsForTablesToo) {
  for (int64_t i = 0; i < 4; ++i) {
    AddSample(absl::StrCat(i, "/ids.npy"), Npy("<i8", "2,", BytesOf(std::vector{i, i + 4})));
  }
  const std::string_view chain = "quantize_dynamic(min_cosine=0.999)";
  EXPECT_THAT(Convert(WithATableThatRoundsBadly("Neg(rest)"), {.chain = chain, .more = more_}),
              Fails(Reason::kCannotConvert, "with 1 weight in 8 bits"));
  EXPECT_LT(Quantize(chain, WithATableThatRoundsBadly("MatMul(rest, w)")), 0.03);
  EXPECT_EQ(counter("layers_quantized"), 1);
  EXPECT_EQ(counter("tables_quantized"), 0);
}

TEST_F(QuantizeDynamic, CombinesWithQuantizeStaticInEitherOrder) {
  AddNoise(4, {5, 8, 24});
  const onnx::ModelProto model =
      WithWeights(R"(g (float[5,8,24] x) => (float[5,1,8,16] y) {
      [filter] c = Conv <pads = [1,1]> (x, u)  a = Relu(c)  y = LSTM <hidden_size = 16> (a, w, r) })",
                  {{"u", {8, 8, 3}}, {"w", {1, 64, 24}}, {"r", {1, 64, 16}}});
  for (const char* chain :
       {"quantize_static, quantize_dynamic", "quantize_dynamic, quantize_static"}) {
    EXPECT_LT(Quantize(chain, model), 0.15) << chain;
    EXPECT_THAT(fused(), Pair(2, 2)) << chain;
    EXPECT_EQ(counter("layers_kept"), 0) << chain;
  }
  EXPECT_THAT(ConvertVerified("quantize_dynamic, quantize_dynamic", model),
              Fails(Reason::kCannotConvert, "quantized already"));
}

}  // namespace
}  // namespace onnxmill
