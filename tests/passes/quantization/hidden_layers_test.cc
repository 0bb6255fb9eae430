#include <absl/strings/substitute.h>

#include "tests/passes/quantization/int8_test.h"

namespace onnxmill {
namespace {

class HiddenLayers : public Int8Test {
 protected:
  static onnx::ModelProto With(std::string_view graph, const Weights& weights) {
    return WithWeights(
        absl::StrCat(R"(<ir_version: 10, opset_import: ["" : 21, "com.microsoft" : 1]> g )", graph),
        weights);
  }

  // Both int8 passes and 8-bit blocks take all of its weights, and keep its results.
  void ExpectQuantized(const onnx::ModelProto& model, const std::vector<int64_t>& dims) {
    more_.clear_samples();
    AddNoise(4, dims);
    for (const char* chain :
         {"quantize_dynamic", "quantize_static", "quantize_weights(format=matmul_nbits)"}) {
      SCOPED_TRACE(chain);
      EXPECT_LT(Quantize(chain, model), 0.06);
      EXPECT_LT(report_.output().bytes(), 0.45 * report_.input().bytes());
    }
  }
};

TEST_F(HiddenLayers, AnEinsumWithAWeightOfAnyRankOnEitherSide) {
  for (const auto& [node, weight, result] :
       std::vector<std::tuple<std::string, std::vector<int64_t>, std::string>>{
           {R"("abc,cde->abde"> (x, w))", {64, 4, 32}, "2,8,4,32"},
           {R"("abc,ecb->ea"> (x, w))", {32, 64, 8}, "32,2"},
           {R"("dc,...c->...d"> (w, x))", {128, 64}, "2,8,128"},
           {R"("abc,dce->daeb"> (x, w))", {4, 64, 32}, "4,2,32,8"}}) {
    SCOPED_TRACE(node);
    ExpectQuantized(
        With(absl::Substitute("(float[2,8,64] x) => (float[$0] y) { y = Einsum <equation = $1 }",
                              result, node),
             {{"w", weight}}),
        {2, 8, 64});
  }
}

TEST_F(HiddenLayers, AStackOfMatricesThatMeetOneInput) {
  ExpectQuantized(With("(float[2,1,8,64] x) => (float[2,4,8,32] y) { y = MatMul(x, w) }",
                       {{"w", {1, 4, 64, 32}}}),
                  {2, 1, 8, 64});
  ExpectQuantized(
      With("(float[8,64] x) => (float[1,4,8,32] y) { y = MatMul(x, w) }", {{"w", {1, 4, 64, 32}}}),
      {8, 64});
}

TEST_F(HiddenLayers, AGemmWithFactorsOrATurnedInputAndAWeightOnTheLeft) {
  for (const char* node :
       {"Gemm <alpha = 2.0, beta = 0.5, transA = 1> (x, w, b)", "MatMul(w, x)",
        "Gemm <alpha = 3.0, transA = 1, transB = 1> (w, x, b)",
        "com.microsoft.FusedMatMul <alpha = 0.5, transB = 1> (x, w)",
        R"(com.microsoft.FusedGemm <activation = "Relu", alpha = 2.0> (x, w, b))"}) {
    SCOPED_TRACE(node);
    ExpectQuantized(With(absl::StrCat("(float[96,96] x) => (float[96,96] y) { y = ", node, " }"),
                         {{"w", {96, 96}}, {"b", {96}}}),
                    {96, 96});
  }
}

TEST_F(HiddenLayers, TheAttentionOfOnnxRuntimeWithItsMasksAndItsCache) {
  for (
      const auto& [outputs, node] : std::vector<std::pair<std::string, std::string>>{
          {"", "y = com.microsoft.Attention <num_heads = 4> (x, w, b)"},
          {"", "y = com.microsoft.Attention <num_heads = 4, scale = 0.05> (x, w, b, ends)"},
          {"", "y = com.microsoft.Attention <num_heads = 4, unidirectional = 1> (x, w, b, seen)"},
          {", float[2,2,4,5,16] next",
           R"(y, next = com.microsoft.Attention <num_heads = 4, unidirectional = 1> (x, w, b, "", before))"}}) {
    SCOPED_TRACE(node);
    onnx::ModelProto model = With(
        absl::Substitute("(float[2,3,64] x) => (float[2,3,64] y$0) "
                         "<int32[2] ends = {3, 1}, int32[2,3] seen = {1, 1, 1, 1, 0, 1}> { $1 }",
                         outputs, node),
        {{"w", {64, 192}}, {"b", {192}}, {"before", {2, 2, 4, 2, 16}}});
    Scale(model, "w", 0, size_t{64} * 192, 0.3F);
    ExpectQuantized(model, {2, 3, 64});
  }
}

TEST_F(HiddenLayers, AWeightBehindACastOrADequantizeLinear) {
  const onnx::ModelProto model =
      With("(float[8,96] x) => (float[8,96] y) { [layer] y = Gemm(x, w, b) }",
           {{"w", {96, 96}}, {"b", {96}}});
  AddNoise(4, {8, 96});
  for (const char* chain :
       {"compress_weights, quantize_static", "compress_weights, quantize_dynamic",
        "quantize_weights, quantize_static", "quantize_weights(symmetric), quantize_dynamic"}) {
    EXPECT_LT(Quantize(chain, model), 0.04) << chain;
    EXPECT_EQ(fused(), std::pair(1, 1)) << chain;
    EXPECT_LT(report_.output().bytes(), 0.35 * report_.input().bytes()) << chain;
  }
  Quantize("compress_weights, quantize_weights", model);
  EXPECT_EQ(counter("quantized"), 1);
  Quantize("compress_weights, quantize_dynamic(keep_node=layer)", model);
  EXPECT_LT(report_.output().bytes(), 0.55 * report_.input().bytes());
}

TEST_F(HiddenLayers, ATiedTableIsStoredOnceAndStackedExpertsAreATable) {
  AddNoise(4, {8, 64});
  const std::string_view ids = "ids = ArgMax <axis = 1, keepdims = 0> (x)";
  for (const char* head : {"t = Transpose(w)  y = MatMul(h, t)", "y = Gemm <transB = 1> (h, w)"}) {
    const onnx::ModelProto tied = With(absl::StrCat("(float[8,64] x) => (float[8,256] y) { ", ids,
                                                    "  h = Gather(w, ids) ", head, " }"),
                                       {{"w", {256, 64}}});
    for (const char* chain : {"quantize_dynamic", "quantize_static"}) {
      EXPECT_LT(Quantize(chain, tied), 0.03);
      EXPECT_EQ(fused(), std::pair(1, 1));
      EXPECT_LT(report_.output().bytes(), 0.35 * report_.input().bytes());
    }
  }
  EXPECT_LT(Quantize("quantize_weights(bits=4)",
                     With(absl::StrCat("(float[8,64] x) => (float[8,8,32] y) { ", ids,
                                       "  e = Gather(w, ids)  y = MatMul(x, e) }"),
                          {{"w", {64, 64, 32}}})),
            0.01);
  EXPECT_LT(report_.output().bytes(), 0.32 * report_.input().bytes());
}

TEST_F(HiddenLayers, TensorRtGetsPairsOnAConvTranspose) {
  AddNoise(4, {1, 16, 4, 4});
  EXPECT_LT(Quantize("quantize_static(target=tensorrt)",
                     With("(float[1,16,4,4] x) => (float[1,24,8,8] y) { "
                          "y = ConvTranspose <strides = [2, 2]> (x, w, b) }",
                          {{"w", {16, 24, 2, 2}}, {"b", {24}}})),
            0.02);
  EXPECT_EQ(CountOf("QuantizeLinear"), 2);
}

}  // namespace
}  // namespace onnxmill
