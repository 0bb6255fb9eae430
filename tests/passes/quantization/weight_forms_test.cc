// The forms of a weight that particular runtimes need.

#include "tests/passes/quantization/int8_test.h"

namespace onnxmill {
namespace {

class WeightForms : public Int8Test {
 protected:
  static onnx::ModelProto AtOpset21(std::string_view graph, const Weights& weights) {
    return WithWeights(absl::StrCat(R"(<ir_version: 10, opset_import: ["" : 21]> g )", graph),
                       weights);
  }
};

TEST_F(WeightForms, TheCastFormatLeavesTheArithmeticInFloat) {
  for (const char* chain :
       {"quantize_weights(format=cast)", "quantize_weights(format=cast, symmetric)"}) {
    EXPECT_LT(
        Quantize(chain, AtOpset21(R"((float[1,8,4,64] x) => (float[1,16,4,32] y) {
      a = Conv(x, filters)  b = MatMul(a, u)  t = Transpose(v)  y = MatMul(b, t) })",
                                  {{"filters", {16, 8, 1, 1}}, {"u", {64, 48}}, {"v", {32, 48}}})),
        0.02);
    EXPECT_EQ(CountOf("DequantizeLinear"), 0);
    EXPECT_GE(counter("quantized"), 2);
    const v1::Verification& found = report_.verification();
    EXPECT_NEAR(found.optimized_outputs(0).rms_error(), found.outputs(0).rms_error(), 1e-5);
  }
  EXPECT_THAT(RunPass("quantize_weights(format=cast, bits=4)", MatMulChain(1, 8)),
              Fails(Reason::kBadOption, "8 bits"));
}

TEST_F(WeightForms, TensorRtGetsOnlyBlocksThatDivide) {
  Quantize(
      "quantize_weights(bits=4, target=tensorrt)",
      AtOpset21(R"((int64[4] ids) => (float[4,16] y) {
      x = Gather(table, ids)  a = MatMul(x, u)  b = MatMul(a, v)  y = MatMul(b, w) })",
                {{"table", {10, 128}}, {"u", {128, 192}}, {"v", {192, 100}}, {"w", {100, 16}}}));
  std::vector<int64_t> blocks;
  for (const onnx::NodeProto& node : result_.graph().node()) {
    if (node.op_type() != "DequantizeLinear") continue;
    EXPECT_TRUE(node.input_size() == 2 || node.input(2).empty()) << "it is symmetric";
    const auto block =
        std::ranges::find(node.attribute(), "block_size", &onnx::AttributeProto::name);
    blocks.push_back(block != node.attribute().end() ? block->i() : 0);
  }
  EXPECT_THAT(blocks, ::testing::UnorderedElementsAre(128, 64, 0));
  EXPECT_EQ(counter("kept_at_8_bits"), 1);
  EXPECT_EQ(CountOf("Cast"), 0) << "the table stays float";
}

TEST_F(WeightForms, TheOptimizerTakesLargeBlocksAndWeightsOutsideABranch) {
  EXPECT_LT(Quantize("quantize_weights(bits=4, block_size=512, symmetric)",
                     AtOpset21("(float[2,1024] x) => (float[2,16] y) { y = MatMul(x, w) }",
                               {{"w", {1024, 16}}})),
            0.15);
  AddSample("s/x.npy", Npy("<f4", "1, 384", BytesOf(std::vector<float>(384, 1))));
  AddSample("s/c.npy", Npy("|b1", "", "\x01"));
  limits().set_max_rms_error(10);
  EXPECT_LT(Quantize("quantize_weights(bits=4, format=matmul_nbits)",
                     AtOpset21(R"((float[1,384] x, bool c) => (float[1,384] y) {
      y = If(c) <then_branch = a () => (float[1,384] u) { u = MatMul(x, w) }, else_branch = b () => (float[1,384] v) { v = MatMul(x, w) }> })",
                               {{"w", {384, 384}}})),
            0.15);
}

TEST_F(WeightForms, Float16ScalesAreRightAtAnyLevelOfOptimization) {
  const PassRun run = RunPass(
      "quantize_weights(format=matmul_nbits), to_float16",
      AtOpset21("(float[1,32] x) => (float[1,32] y) { t = Tanh(x)  p = MatMul(t, w)  y = Tanh(p) }",
                {{"w", {32, 32}}}),
      {.tolerance = 0.03, .idempotent = false});
  EXPECT_THAT(GraphText(run.model), ::testing::Not(::testing::HasSubstr("accuracy_level")));
}

}  // namespace
}  // namespace onnxmill
