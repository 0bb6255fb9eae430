#include <fstream>

#include "base/size.h"
#include "tests/passes/quantization/int8_test.h"

namespace onnxmill {
namespace {

using ::testing::HasSubstr;

// Four products are added up. The third adds most of the noise to its own result, and next to
// nothing to the output. The fourth is small and sound, and the output hangs on its last digits.
onnx::ModelProto WithADelicateHead() {
  onnx::ModelProto model = WithWeights(
      R"(<ir_version: 10, opset_import: ["" : 21]> g (float[n,256] x) => (float[n,16] y)
      <float faint = {0.001}, float two = {2}> {
      a = MatMul(x, t)  b = MatMul(x, u)  gained = Mul(x, gain)  spiky = Relu(gained)  c = MatMul(spiky, v)
      loud = Relu(c)  quiet = Mul(loud, faint)  s = Sum(a, b, quiet)  p = MatMul(s, w)
      d = MatMul(x, head)  e = MatMul(x, twin)  gap = Sub(d, e)  y = Add(p, gap) })",
      {{"t", {256, 256}}, {"u", {256, 256}}, {"v", {256, 256}}, {"w", {256, 16}}, {"gain", {256}}});
  Scale(model, "gain", 0, 1, 300);
  Scale(model, "v", 0, 256, 1 / 300.0F);
  Scale(model, "w", 0, size_t{256} * 16, 0.1F);
  for (const char* name : {"head", "twin"}) {
    *model.mutable_graph()->add_initializer() = NoiseTensor(name, {256, 16}, 9);
    Scale(model, name, 0, size_t{256} * 16, 200);
  }
  Scale(model, "twin", 0, 16, 1.2F);
  return model;
}

class OptimizeTest : public Int8Test {
 protected:
  const v1::Optimization& found() const { return report_.optimization(); }

  std::string FormOf(std::string_view weight) const {
    const auto layer = std::ranges::find(found().layers(), weight, &v1::LayerForm::weight);
    return layer != found().layers().end() ? layer->form() : "";
  }

  void ExpectTheChainToWriteTheSameBytes(const onnx::ModelProto& model) {
    const std::string chosen = result_.SerializeAsString();
    const std::string chain = found().chain();
    Must(Convert(model, {.chain = chain, .threads = 1, .more = more_}));
    EXPECT_TRUE(LoadModel(output()).SerializeAsString() == chosen) << chain;
  }
};

TEST_F(OptimizeTest, KeepsTheLayersThatHarmTheOutputAndNotThoseThatAreNoisiest) {
  AddNoise(16, {32, 256});
  EXPECT_LT(Quantize("optimize(max_rms_error=0.03)", WithADelicateHead()), 0.03);
  for (const char* weight : {"t", "u", "v"}) {
    EXPECT_THAT(FormOf(weight), ::testing::ContainsRegex("static|dynamic"));
  }
  EXPECT_THAT(FormOf("head"), ::testing::AnyOf("float", "int8_blocks"));
  const v1::TradePoint& chosen = found().candidates(static_cast<int>(found().chosen()));
  EXPECT_LT(chosen.time_share(), 0.7);
  EXPECT_GE(chosen.bytes(), report_.output().bytes());
  EXPECT_EQ(found().candidates().rbegin()->drop(), 0);
  EXPECT_EQ(found().assurances(0).samples(), 12);
  ExpectTheChainToWriteTheSameBytes(WithADelicateHead());

  Quantize("quantize_static(max_rms_error=0.03)", WithADelicateHead());
  EXPECT_EQ(counter("kept_for_the_limit") + counter("layers_quantized"), 6);
  EXPECT_THAT(WhyKept("\"d\""), HasSubstr("limit"));
}

TEST_F(OptimizeTest, TakesTheLimitsOfTheJobAndAlwaysGivesAModel) {
  AddNoise(8, {1, 256});
  limits().set_max_rms_error(1e-5);
  EXPECT_LT(Quantize("optimize", MatMulChain(2, 256)), 1e-5);
  EXPECT_THAT(found().remark(), HasSubstr("no form that gains anything meets the limits"));
  EXPECT_EQ(found().chain(), "simplify");
}

TEST_F(OptimizeTest, LeavesInFloatWhatInt8WouldNotSpeedUp) {
  AddNoise(4, {1, 32, 64, 64});
  EXPECT_LT(Quantize("optimize", WithWeights(R"(g (float[1,32,64,64] x) => (float[1,32,60,60] y) {
      y = Conv <group = 32> (x, w) })",
                                             {{"w", {32, 1, 5, 5}}})),
            1e-5);
  EXPECT_THAT(found().remark(), HasSubstr("no faster"));
  EXPECT_EQ(counter("choices_tried"), 0);
}

TEST_F(OptimizeTest, ForSizeTakesTheMostExactThatFitsAndNamesAContradiction) {
  AddNoise(8, {32, 256});
  const double tight = Quantize("optimize(max_size=200KiB, max_drop=0.5)", WithADelicateHead());
  EXPECT_LE(report_.output().bytes(), 200 * kKiB);
  ExpectTheChainToWriteTheSameBytes(WithADelicateHead());
  EXPECT_LT(Quantize("optimize(max_size=300KiB)", WithADelicateHead()), tight);
  EXPECT_THAT(ConvertVerified("optimize(max_size=20KiB)", WithADelicateHead()),
              Fails(Reason::kLimitExceeded, "cannot get below"));
  EXPECT_THAT(ConvertVerified("optimize(max_size=200KiB, max_rms_error=1e-4)", WithADelicateHead()),
              Fails(Reason::kLimitExceeded, "the limits contradict the size"));
  EXPECT_THAT(ConvertVerified("optimize(for=cpu, max_size=1MiB)", WithADelicateHead()),
              Fails(Reason::kBadOption, "Drop one"));
}

TEST_F(OptimizeTest, ForAGpuKeepsInFloat32WhatHasToStay) {
  AddNoise(8, {32, 256});
  Quantize("optimize(for=gpu, max_rms_error=0.002)", WithADelicateHead());
  EXPECT_LT(report_.verification().emulated_outputs(0).rms_error(), 0.002);
  EXPECT_THAT(found().chain(), HasSubstr("keep_node="));
  EXPECT_LT(report_.output().bytes(), 0.6 * report_.input().bytes());
  ExpectTheChainToWriteTheSameBytes(WithADelicateHead());
}

TEST_F(OptimizeTest, WithoutSamplesTakesOnlySafeStepsAndSaysWhatTheyWouldGain) {
  (*more_.mutable_start()->mutable_trials()->mutable_dims())["n"] = 32;
  Quantize("optimize", WithADelicateHead());
  EXPECT_EQ(report_.verification().standard(), v1::STANDARD_LOSSLESS);
  EXPECT_THAT(found().remark(), HasSubstr("% of the time"));
  Quantize("optimize(for=size)", WithADelicateHead());
  EXPECT_EQ(found().chain(), "simplify, compress_weights");
  EXPECT_THAT(found().remark(), HasSubstr("as small as"));
}

TEST_F(OptimizeTest, FusesAttentionWhereThatSavesTimeOnACpu) {
  const auto with_layers = [](int64_t width) {
    return WithWeights(
        R"(<ir_version: 10, opset_import: ["" : 21]> g (float[1,64,32] x) => (float[1,64,32] y)
        <int64[4] split = {0, 0, 4, 8}, int64[3] join = {0, 0, 32}> {
        r = Reshape(x, split)  q = Transpose <perm = [0, 2, 1, 3]> (r)  k = Transpose <perm = [0, 2, 3, 1]> (r)
        s = MatMul(q, k)  p = Softmax(s)  m = MatMul(p, q)  t = Transpose <perm = [0, 2, 1, 3]> (m)
        j = Reshape(t, join)  wide = MatMul(j, up)  act = Tanh(wide)  y = MatMul(act, down) })",
        {{"up", {32, width}}, {"down", {width, 32}}});
  };
  Quantize("optimize(for=gpu)", with_layers(32));
  EXPECT_THAT(found().chain(), ::testing::Not(HasSubstr("fuse_attention")));
  Quantize("optimize", with_layers(32768));
  EXPECT_EQ(found().chain(), "simplify");
  Quantize("optimize", with_layers(32));
  EXPECT_EQ(found().chain(), "simplify, fuse_attention");
  ExpectTheChainToWriteTheSameBytes(with_layers(32));
}

TEST_F(OptimizeTest, SaysWhyItOnlySimplified) {
  const auto remark = [&](std::string_view chain, const onnx::ModelProto& model) {
    return Must(ConvertVerified(chain, model)).optimization().remark();
  };
  for (const char* set : {"a", "b", "c", "d"}) {
    AddSample(absl::StrCat(set, "/input_0.pb"), NoiseTensor("", {32, 256}, 1).SerializeAsString());
  }
  EXPECT_THAT(remark("optimize", WithADelicateHead()), HasSubstr("at least 4 that differ"));
  AddNoise(8, {32, 256});
  const onnx::ModelProto one_label = WithWeights(
      R"(<ir_version: 10, opset_import: ["" : 21]> g (float[n,256] x) => (int64[n,1] y) {
      h = MatMul(x, w)  r = Sigmoid(h)  zero = Sub(r, r)  y = ArgMax <axis = 1> (zero) })",
      {{"w", {256, 256}}});
  EXPECT_THAT(remark("optimize", one_label), HasSubstr("cannot tell"));
  EXPECT_THAT(remark("quantize_dynamic, optimize", one_label), HasSubstr("quantized already"));
}

TEST_F(OptimizeTest, ProgressNeverRunsBackwardsWithinAStage) {
  AddNoise(8, {32, 256});
  const std::filesystem::path log = sandbox_ / "progress";
  const auto note = [&](const v1::Progress& it) {
    // Runs report from processes of their own.
    if (it.stage() == v1::STAGE_PASS && it.has_run()) {
      std::ofstream(log, std::ios::app) << it.run().fraction() << "\n";
    }
  };
  Must(Convert(WithADelicateHead(), {.chain = "optimize", .more = more_, .on_progress = note}));
  std::ifstream file(log);
  const std::vector<double> fractions(std::istream_iterator<double>(file), {});
  EXPECT_GT(fractions.size(), 20);
  EXPECT_TRUE(std::ranges::is_sorted(fractions));
}

TEST_F(OptimizeTest, AnInt8PassKeepsLayersInFloatByItselfWhereThatSparesItARefusal) {
  onnx::ModelProto model = WithADelicateHead();
  for (const char* name : {"head", "twin"}) Scale(model, name, 16, size_t{255} * 16, 10);
  AddNoise(8, {32, 256});
  for (const char* pass : {"quantize_static", "quantize_dynamic"}) {
    more_.mutable_start()->mutable_verify()->clear_tolerance();
    EXPECT_LT(Quantize(pass, model), 0.1);
    EXPECT_THAT(report_.chain(), HasSubstr("keep_harmful=true"));
    EXPECT_GE(counter("layers_quantized"), 3);
    limits().set_max_rms_error(0.2);
    EXPECT_THAT(ConvertVerified(pass, model), Fails(Reason::kOutputsDiffer, "`optimize`"));
  }
}

TEST_F(OptimizeTest, KeepOpMayNameAnOperatorThatTheModelLacks) {
  Quantize("quantize_dynamic(keep_op=conv)", WithAnOutlier());
  EXPECT_EQ(counter("layers_quantized"), 3);
  EXPECT_THAT(ConvertVerified("quantize_dynamic(keep_op=Convo)", WithAnOutlier()),
              Fails(Reason::kCannotConvert, "matches no operator"));
}

TEST_F(OptimizeTest, GivesUpSixteenBitsThatItsCheckWouldRefuse) {
  onnx::ModelProto model = WithADelicateHead();
  for (const char* name : {"head", "twin"}) Scale(model, name, 0, size_t{256} * 16, 300);
  Scale(model, "twin", 0, 16, 1 / 1.2F);
  Scale(model, "twin", 0, size_t{256} * 16, 1.0003F);
  Quantize("optimize(for=size)", model);
  EXPECT_EQ(found().chain(), "simplify");
  EXPECT_THAT(found().remark(), HasSubstr("In 16 bits"));
}

TEST_F(OptimizeTest, ForSizeReachesAnEinsum) {
  AddNoise(8, {32, 256});
  Quantize(
      "optimize(for=size)",
      WithWeights(
          R"(<ir_version: 10, opset_import: ["" : 21]> g (float[n,256] x) => (float[n,4,64] y) {
               y = Einsum <equation = "ab,cbd->acd"> (x, w) })",
          {{"w", {4, 256, 64}}}));
  EXPECT_LT(report_.output().bytes(), 0.3 * report_.input().bytes());
}

}  // namespace
}  // namespace onnxmill
