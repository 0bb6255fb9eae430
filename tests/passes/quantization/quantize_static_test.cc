#include <cmath>

#include "tests/passes/quantization/int8_test.h"
#include "tests/support/random_graph.h"

namespace onnxmill {
namespace {

using ::testing::HasSubstr;
using ::testing::Pair;

class QuantizeStatic : public Int8Test {
 protected:
  void SetUp() override { AddNoise(6, {2, 8, 8, 8}); }
};

onnx::ModelProto Residual(int opset = 17) {
  return WithWeights(absl::StrCat("<ir_version: 10, opset_import: [\"\" : ", opset, R"(]>
    g (float[n,8,8,8] x) => (float[n,16] y) <float zero = {0}, float six = {6}> {
      [stem] a = Conv <pads = [1,1,1,1]> (x, u, b)  r = Relu(a)  p = MaxPool <kernel_shape = [2,2], strides = [2,2]> (r)
      [depthwise] c = Conv <pads = [1,1,1,1], group = 16> (p, d)  k = Clip(c, zero, six)
      [pointwise] e = Conv(k, v)  s = Add(e, p)  t = Relu(s)
      g = GlobalAveragePool(t)  f = Flatten(g)  [head] y = Gemm <transB = 1> (f, w, b) })"),
                     {{"u", {16, 8, 3, 3}},
                      {"b", {16}},
                      {"d", {16, 1, 3, 3}},
                      {"v", {16, 16, 1, 1}},
                      {"w", {16, 16}}});
}

TEST_F(QuantizeStatic, WritesWhatOnnxRuntimeFuses) {
  for (const int opset : {13, 21, 23}) {
    for (const char* method : {"percentile", "minmax", "mse"}) {
      EXPECT_LT(Quantize(absl::StrCat("quantize_static(method=", method, ")"), Residual(opset)),
                0.03);
      EXPECT_THAT(fused(), Pair(4, 4)) << opset;
      EXPECT_EQ(counter("operators_in_integers"), 4);
      EXPECT_EQ(CountOf("Relu") + CountOf("Clip"), 0);
    }
  }
}

TEST_F(QuantizeStatic, WeightsCannotSaturateUnlessAskedTo) {
  const auto largest_code = [&](std::string_view chain) {
    Quantize(chain, Residual());
    const auto& codes =
        *std::ranges::find(result_.graph().initializer(), "u_quantized", &onnx::TensorProto::name);
    return std::ranges::max(codes.raw_data());
  };
  EXPECT_EQ(largest_code("quantize_static"), 64);
  EXPECT_EQ(largest_code("quantize_static(full_range)"), 127);
}

TEST_F(QuantizeStatic, ALayerThatIsKeptStaysFloatInTheRuntimeToo) {
  Quantize("quantize_static(keep_node=depthwise)", Residual());
  EXPECT_THAT(fused(), Pair(3, 3));
  EXPECT_EQ(WhyKept("depthwise"), "keep_node");
  Quantize("quantize_static(keep_op=conv)", Residual());
  EXPECT_THAT(fused(), Pair(1, 1));
}

TEST_F(QuantizeStatic, WhatFollowsTheLastLayerStaysFloat) {
  Quantize("quantize_static", WithWeights(R"(g (float[n,8,8,8] x) => (float[n,16,8,8] y) {
      boxes = Conv(x, u)  c = Conv(x, v)  [scores] s = Sigmoid(c)  y = Concat <axis = 1> (boxes, s) })",
                                          {{"u", {8, 8, 1, 1}}, {"v", {8, 8, 1, 1}}}));
  EXPECT_EQ(CountOf("QuantizeLinear"), 3);
  EXPECT_THAT(WhyKept("scores"), HasSubstr("does not lead"));
}

TEST_F(QuantizeStatic, AMatMulWithABiasFusesAtFixedSizesToo) {
  const onnx::ModelProto model = WithWeights(R"(g (float[2,8,8,8] x) => (float[2,8,8,8] y) {
      p = MatMul(x, u)  a = Add(b, p)  t = Tanh(a)  turned = Transpose(u)  q = MatMul(t, turned)  y = Add(q, x) })",
                                             {{"u", {8, 32}}, {"b", {32}}});
  EXPECT_LT(Quantize("quantize_static", model), 0.03);
  EXPECT_THAT(fused(), Pair(2, 2));
}

TEST_F(QuantizeStatic, CorrectsTheBiasForTheMeanErrorOfTheWeights) {
  // Each small weight rounds to 0, and together they make half of the result.
  onnx::ModelProto model =
      ParseModel(R"(g (float[n,8,8,8] x) => (float[n,1] y) <float nine = {9}, float[1] b = {0}> {
      f = Flatten(x)  s = Add(f, nine)  y = Gemm(s, w, b) })");
  std::vector<float> weights(512, 0.002F);
  weights[0] = 1;
  *model.mutable_graph()->add_initializer() =
      RawTensor("w", onnx::TensorProto::FLOAT, {512, 1}, BytesOf(weights));
  EXPECT_LT(Quantize("quantize_static", model), 0.005);
}

TEST_F(QuantizeStatic, ABiasFarAboveItsWeightsStillFits) {
  onnx::ModelProto model =
      WithWeights("g (float[n,8,8,8] x) => (float[n,8,8,8] y) { y = Conv(x, u, b) }",
                  {{"u", {8, 8, 1, 1}}, {"b", {8}}});
  Scale(model, "u", 0, 32, 1e-12F);
  EXPECT_LT(Quantize("quantize_static", model), 0.02);
}

TEST_F(QuantizeStatic, LeavesFloatWhatHasNoRange) {
  onnx::ModelProto model =
      WithWeights(R"(g (float[n,8,8,8] x) => (float[n,8,8,8] y) <bool yes = {1}> {
      none = Sub(x, x)  [dead] a = Conv(none, u)  wild = Div(x, none)  [infinite] i = Conv(wild, u)  [spoiled] j = Conv(x, v)
      c = If(yes) <then_branch = t () => (float[n,8,8,8] o) { [taken] o = Conv(x, u) },
                   else_branch = e () => (float[n,8,8,8] p) { q = Add(i, j)  [other] p = Conv(q, u) }>
      y = Add(a, c) })",
                  {{"u", {8, 8, 1, 1}}, {"v", {8, 8, 1, 1}}});
  Scale(model, "v", 0, 1, NAN);
  EXPECT_LT(Quantize("quantize_static", model), 0.02);
  EXPECT_THAT(fused(), Pair(1, 1));
  EXPECT_THAT(WhyKept("dead"), HasSubstr("always zero"));
  EXPECT_THAT(WhyKept("infinite"), HasSubstr("infinity"));
  EXPECT_THAT(WhyKept("spoiled"), HasSubstr("NaN"));
  EXPECT_EQ(WhyKept("other"), "no sample reaches it");
}

TEST_F(QuantizeStatic, ForTensorRtEveryGridIsSymmetric) {
  EXPECT_LT(Quantize("quantize_static(target=tensorrt)", Residual()), 0.03);
  // Four inputs, four weights and a residual branch.
  EXPECT_EQ(CountOf("QuantizeLinear"), 9);
  EXPECT_EQ(CountOf("Relu"), 2);
  for (const onnx::TensorProto& tensor : result_.graph().initializer()) {
    if (tensor.data_type() == onnx::TensorProto::FLOAT) continue;
    EXPECT_EQ(tensor.data_type(), onnx::TensorProto::INT8);
    EXPECT_EQ(tensor.raw_data().find_first_not_of('\0'), std::string::npos) << tensor.name();
  }
}

TEST_F(Int8Test, TheFormForTensorRtIsNotJudgedByKernelsThatSaturate) {
  // Every product is 255 * 127, and AVX2's fastest kernel has no room for two of those.
  const auto ones = [](std::string_view name, const std::vector<int64_t>& dims) {
    onnx::TensorProto tensor = NoiseTensor(std::string(name), dims);
    tensor.set_raw_data(BytesOf(std::vector<float>(tensor.raw_data().size() / 4, 1)));
    return tensor;
  };
  onnx::ModelProto model =
      ParseModel("g (float[n,64] x) => (float[n,64] y) { a = MatMul(x, u)  y = MatMul(a, v) }");
  for (const char* name : {"u", "v"}) {
    *model.mutable_graph()->add_initializer() = ones(name, {64, 64});
  }
  for (int i = 0; i < 4; ++i) {
    AddSample(absl::StrCat(i, "/input_0.pb"), ones("x", {8, 64}).SerializeAsString());
  }
  EXPECT_LT(Quantize("quantize_static(target=tensorrt)", model), 0.02);
  EXPECT_EQ(counter("layers_quantized"), 2);
  EXPECT_FALSE(report_.verification().has_converted_seconds());
}

TEST_F(QuantizeStatic, GivesTheSameBytesAtAnyBudgetAndOnAnyNumberOfThreads) {
  Must(Convert(Residual(), {.chain = "quantize_static(calibrate)", .threads = 1, .more = more_}));
  const std::string whole = ReadBytes(output());
  more_.mutable_start()->mutable_trials()->set_run_memory_bytes(48 * kKiB);
  Must(Convert(Residual(), {.chain = "quantize_static(calibrate)", .threads = 3, .more = more_}));
  EXPECT_TRUE(ReadBytes(output()) == whole);
}

TEST_F(QuantizeStatic, SaysWhatIsWrong) {
  const auto refusal = [&](std::string_view chain, const onnx::ModelProto& model) {
    return ConvertVerified(chain, model).status();
  };
  EXPECT_THAT(
      refusal("quantize_static", Residual(12)),
      Fails(Reason::kCannotConvert, "convert_opset(version=20), simplify, quantize_static"));
  EXPECT_THAT(refusal("quantize_static, quantize_static", Residual()),
              Fails(Reason::kCannotConvert, "quantized already"));
  EXPECT_THAT(refusal("to_float16, quantize_static", Residual()),
              Fails(Reason::kCannotConvert, "to_float32"));
  EXPECT_THAT(refusal("quantize_static(min_agreement=98)", Residual()),
              Fails(Reason::kBadOption, "such as 0.98"));
  AddSample("bad/x.npy", Npy("<f4", "1, 8, 8, 8", BytesOf(std::vector<float>(512, NAN))));
  EXPECT_THAT(refusal("quantize_static", Residual()),
              Fails(Reason::kBadSample, "\"bad/x.npy\" has a NaN"));
  more_.clear_samples();
  EXPECT_THAT(refusal("quantize_static", Residual()), Fails(Reason::kBadUsage, "`samples`"));
  AddSample("empty/x.npy", Npy("<f4", "0, 8, 8, 8", ""));
  EXPECT_THAT(refusal("quantize_static", Residual()), Fails(Reason::kBadSample, "empty"));
}

TEST_F(Int8Test, StaticSmoothingSavesALayerThatWouldStayFloat) {
  AddNoise(4, {16, 64});
  Quantize("quantize_static", WithAnOutlier());
  EXPECT_THAT(WhyKept("second"), HasSubstr("for little gain"));
  EXPECT_LT(Quantize("quantize_static(calibrate)", WithAnOutlier()), 0.03);
  EXPECT_THAT(fused(), Pair(3, 3));
  EXPECT_EQ(counter("layers_smoothed"), 1);
}

TEST_F(Int8Test, StaticLeavesTheLayerInFloatThatCostsTheAgreement) {
  AddNoise(8, {200, 64});
  // Too mild an outlier for the layer to stay float anyway.
  onnx::ModelProto model = WithAnOutlier();
  Scale(model, "gain", 0, 1, 0.15F);
  Scale(model, "v", 0, 64, 1 / 0.15F);
  limits().set_min_agreement(0.5);
  Quantize("quantize_static", model);
  EXPECT_EQ(counter("layers_quantized"), 3);
  EXPECT_LT(report_.verification().optimized_outputs(0).agreement(), 0.9);

  Quantize("quantize_static(min_agreement=0.92)", model);
  EXPECT_GT(report_.verification().optimized_outputs(0).agreement(), 0.92);
  EXPECT_THAT(fused(), Pair(2, 2));
  EXPECT_EQ(counter("kept_for_the_limit"), 1);
  EXPECT_THAT(WhyKept("second"), HasSubstr("than the limit allows"));
}

TEST_F(Int8Test, StaticTakesSubgraphsFunctionsAndConstantsOfRandomGraphs) {
  for (int i = 0; i < 4; ++i) {
    AddSample(absl::StrCat(i, "/input_0.pb"), NoiseTensor("x", {8 + i, 16}, i).SerializeAsString());
    AddSample(absl::StrCat(i, "/flag.npy"),
              Npy("|b1", "", std::string(1, static_cast<char>(i % 2))));
    AddSample(absl::StrCat(i, "/input_2.pb"), NoiseTensor("spare", {16}).SerializeAsString());
  }
  int64_t layers = 0;
  for (unsigned seed = 0; seed < 30; ++seed) {
    SCOPED_TRACE(seed);
    EXPECT_LT(
        Quantize(seed % 3 == 0 ? "quantize_static(target=tensorrt)" : "quantize_static(calibrate)",
                 RandomGraph(seed)),
        0.1);
    layers += counter("layers_quantized");
  }
  EXPECT_GT(layers, 5);
}

}  // namespace
}  // namespace onnxmill
