#include <random>

#include "passes/quantization/layer_menu.h"
#include "tests/passes/quantization/int8_test.h"

namespace onnxmill {
namespace {

using QuantizeLayersTest = Int8Test;

// Three layers read one input that has an outlier, and a fourth reads their sum.
onnx::ModelProto WithThreeReaders() {
  onnx::ModelProto model = WithWeights(
      R"(<ir_version: 10, opset_import: ["" : 21]> g (float[n,64] x) => (float[n,64] y) {
      h = Mul(x, gain)  a = MatMul(h, q)  b = MatMul(h, k)  c = Gemm(h, v, bias)
      s = Sum(a, b, c)  y = MatMul(s, out) })",
      {{"gain", {64}},
       {"q", {64, 64}},
       {"k", {64, 64}},
       {"v", {64, 64}},
       {"bias", {64}},
       {"out", {64, 64}}});
  Scale(model, "gain", 0, 1, 40);
  for (const char* name : {"q", "k", "v"}) Scale(model, name, 0, 64, 1 / 40.0F);
  return model;
}

TEST_F(QuantizeLayersTest, AnyMixOfFormsRunsAndIsReported) {
  AddNoise(8, {16, 64});
  std::mt19937 random(1);
  for (int i = 0; i < 12; ++i) {
    std::string chain = "quantize_layers(rest=static";
    std::map<std::string, std::string> forms = {{"out", "static"}};
    for (const char* name : {"q", "k", "v"}) {
      forms[name] = kFormNames[random() % kFormNames.size()];
      absl::StrAppend(&chain, ", ", forms[name], "=", name);
    }
    SCOPED_TRACE(chain);
    EXPECT_LT(Quantize(chain + ")", WithThreeReaders()), 0.2);
    EXPECT_EQ(fused().first, fused().second);
    std::map<std::string, std::string> reported;
    for (const v1::LayerForm& it : report_.optimization().layers()) {
      reported[it.weight()] = it.form();
    }
    EXPECT_EQ(reported, forms);
  }
}

TEST_F(QuantizeLayersTest, RefusesAPlanThatIsNotForTheModel) {
  AddNoise(8, {16, 64});
  EXPECT_THAT(ConvertVerified("quantize_layers(static=other)", WithThreeReaders()),
              Fails(Reason::kCannotConvert, "matches no weight"));
  EXPECT_THAT(ConvertVerified("quantize_layers(static=gain)", WithThreeReaders()),
              Fails(Reason::kCannotConvert, "cannot have the form static"));
}

TEST_F(QuantizeLayersTest, AStaticLayerRunsInIntegersBeforeAReluThatFeedsAnotherForm) {
  AddNoise(8, {16, 64});
  Quantize("quantize_layers(static=u, static=v, dynamic=w)",
           WithWeights(R"(g (float[n,64] x) => (float[n,64] y) {
               a = MatMul(x, u)  r = Relu(a)  b = MatMul(r, w)  c = Gemm(b, v, bias)  y = Relu(c) })",
                       {{"u", {64, 64}}, {"v", {64, 64}}, {"w", {64, 64}}, {"bias", {64}}}));
  EXPECT_EQ(fused(), std::pair(3, 3));
}

}  // namespace
}  // namespace onnxmill
