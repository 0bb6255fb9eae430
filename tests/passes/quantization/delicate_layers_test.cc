#include "absl/strings/substitute.h"
#include "tests/passes/quantization/int8_test.h"

namespace onnxmill {
namespace {

class DelicateLayers : public Int8Test {};

TEST_F(DelicateLayers, ALayerBeforeLogOrAnAngleStaysFloatInEveryForm) {
  AddNoise(4, {16, 64});
  limits().set_max_rms_error(10);
  for (const auto& [middle, kept] : std::vector<std::pair<const char*, int>>{
           {"p = Mul(a, a)  b = MatMul(p, v)  f = Max(b, least)  c = Log(f)", 2},
           {"p = Tanh(a)  b = MatMul(p, v)  f = Mul(b, thirty)  c = Sin(f)", 1},
           {"p = Tanh(a)  b = MatMul(p, v)  f = Sigmoid(b)  c = Log(f)", 0}}) {
    const onnx::ModelProto model = WithWeights(
        absl::Substitute(
            R"(g (float[16,64] x) => (float[16,64] y) <float least = {1e-6}, float thirty = {30}> {
          a = MatMul(x, u)  $0  y = MatMul(c, w) })",
            middle),
        {{"u", {64, 64}}, {"v", {64, 64}}, {"w", {64, 64}}});
    for (const char* chain : {"quantize_static", "quantize_dynamic", "quantize_weights"}) {
      Quantize(chain, model);
      const auto is_float = [](const auto& it) {
        return it.name() == "u" || it.name() == "v" || it.name() == "w";
      };
      EXPECT_EQ(std::ranges::count_if(result_.graph().initializer(), is_float), kept)
          << chain << middle;
    }
  }
}

TEST_F(DelicateLayers, AHeadWhoseChannelsDifferMuchInSizeStaysFloat) {
  AddNoise(4, {1, 8, 8, 8});
  onnx::ModelProto model = WithWeights(
      R"(g (float[1,8,8,8] x) => (float[1,5,8,8] y) { a = Conv(x, u)  [head] y = Conv(a, v) })",
      {{"u", {16, 8, 1, 1}}, {"v", {5, 16, 1, 1}}});
  Quantize("quantize_static", model);
  EXPECT_EQ(WhyKept("head"), "");
  Scale(model, "v", 0, size_t{4} * 16, 100);
  Quantize("quantize_static", model);
  EXPECT_THAT(WhyKept("head"), ::testing::HasSubstr("differ too much"));
}

TEST_F(DelicateLayers, ARarePeakReachesTheOutput) {
  onnx::TensorProto sample = NoiseTensor("", {1, 4, 256, 256});
  const float peak = 3;
  std::memcpy(sample.mutable_raw_data()->data(), &peak, sizeof(peak));
  AddSample("s/input_0.pb", sample.SerializeAsString());
  Quantize(
      "quantize_static",
      ParseModel(
          R"(g (float[1,4,256,256] x) => (float[1,1,256,256] y) <float[1,4,1,1] w = {1, 0, 0, 0}> { y = Conv(x, w) })"));
  EXPECT_LT(report_.verification().optimized_outputs(0).max_abs_error(), 0.05);
}

}  // namespace
}  // namespace onnxmill
