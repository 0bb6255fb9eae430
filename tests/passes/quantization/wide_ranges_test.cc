#include "passes/quantization/attention_inputs.h"
#include "tests/passes/quantization/int8_test.h"
#include "tests/support/models.h"

namespace onnxmill {
namespace {

constexpr std::string_view kMixed =
    "quantize_weights(bits=4, format=matmul_nbits, byte_scales, mixed";

std::string RangesOf(const onnx::ModelProto& proto, std::string_view layer) {
  const Model model = ModelOf(proto);
  ConstantReader reader;
  AttentionInputs found =
      FindAttentionInputs(model, Analysis::OfModel(model, reader, Hints::kShapes));
  const auto text = [](const std::optional<ChannelRange>& it) {
    return it ? absl::StrCat(it->begin, "-", it->end) : "none";
  };
  const KeysAndValues& it = found[ValueNamed(model, layer).producer()];
  return absl::StrCat(text(it.keys), " ", text(it.values));
}

// Its layer has a bias, and gives the values first.
onnx::ModelProto SpelledOutAttention() {
  return WithWeights(R"(g (float[n,1024] x) => (float[n,256] y) <int64[3] sizes = {32, 128, 128}> {
      all = Gemm <transB = 1> (x, w, bias)  v, q, k = Split <axis = 1> (all, sizes)
      t = Transpose(k)  s = MatMul(q, t)  p = Softmax(s)  mixed = MatMul(p, v)  y = MatMul(mixed, o) })",
                     {{"w", {288, 1024}}, {"bias", {288}}, {"o", {32, 256}}});
}

TEST(AttentionInputs, FollowSplitsSlicesAndPackedHeads) {
  EXPECT_EQ(RangesOf(SpelledOutAttention(), "all"), "160-288 0-32");
  EXPECT_EQ(RangesOf(SpelledOutAttention(), "y"), "none none");
  EXPECT_EQ(RangesOf(WithWeights(R"(g (float[n,8] x) => (float[n,n] y)
      <int64[1] from = {-4}, int64[1] to = {99}, int64[1] axis = {1}> {
      all = MatMul(x, w)  k = Slice(all, from, to, axis)  t = Transpose(k)  y = MatMul(k, t) })",
                                 {{"w", {8, 12}}}),
                     "all"),
            "8-12 none");
  EXPECT_EQ(RangesOf(WithWeights(R"(<ir_version: 10, opset_import: ["" : 21, "com.microsoft" : 1]>
      g (float[1,n,8] x) => (float[1,n,32] y) { all = MatMul(x, w)
      y = com.microsoft.GroupQueryAttention <num_heads = 4, kv_num_heads = 1> (all) })",
                                 {{"w", {8, 48}}}),
                     "all"),
            "32-40 40-48");
}

using WideRangesTest = Int8Test;

TEST_F(WideRangesTest, ALayerWithABiasIsSplitAtItsValues) {
  onnx::ModelProto model = SpelledOutAttention();
  Scale(model, "w", size_t{32} * 1024, size_t{256} * 1024, 0.005F);
  AddNoise(2, {3, 1024});
  const double plain =
      Quantize("quantize_weights(bits=4, format=matmul_nbits, wide_node=y)", model);
  EXPECT_LT(Quantize(absl::StrCat(kMixed, ", wide_node=y)"), model), plain / 2);
  EXPECT_EQ(counter("weights_split"), 1);
  EXPECT_EQ(CountOf("MatMulNBits"), 3);
}

TEST_F(WideRangesTest, HeadsThatTakeTurnsComeBeforeTheLayersThatNarrow) {
  // Its bytes suffice for one weight.
  onnx::ModelProto model = WithWeights(R"(g (float[n,128] x) => (float[n,128] y)
      <int64[3] heads = {0, 2, 192}, int64[3] sizes = {64, 64, 64}, int64[2] rows = {0, 128}> {
      all = MatMul(x, turns)  r = Reshape(all, heads)  q, k, v = Split <axis = 2> (r, sizes)
      t = Transpose <perm = [0, 2, 1]> (k)  s = MatMul(q, t)  p = Softmax(s)  m = MatMul(p, v)
      h0 = Reshape(m, rows)  w0 = MatMul(h0, u0)  h1 = MatMul(w0, d0)  w1 = MatMul(h1, u1)
      h2 = MatMul(w1, d1)  w2 = MatMul(h2, u2)  h3 = MatMul(w2, d2)  w3 = MatMul(h3, u3)
      h4 = MatMul(w3, d3)  w4 = MatMul(h4, u4)  h5 = MatMul(w4, d4)  w5 = MatMul(h5, u5)
      y = MatMul(w5, d5) })",
                                       {{"turns", {128, 384}}});
  for (const char* index : {"0", "1", "2", "3", "4", "5"}) {
    *model.mutable_graph()->add_initializer() = NoiseTensor(absl::StrCat("u", index), {128, 384});
    *model.mutable_graph()->add_initializer() = NoiseTensor(absl::StrCat("d", index), {384, 128});
  }
  Scale(model, "turns", 0, size_t{128} * 384, 0.05F);
  Scale(model, "d5", 0, size_t{128} * 384, 1e-12F);
  AddNoise(2, {3, 128});
  Quantize(absl::StrCat(kMixed, ")"), model);
  for (const v1::TensorLoss& it : report_.losses()) {
    EXPECT_EQ(it.bits(), it.tensor() == "turns" ? 8 : 4) << it.tensor();
  }
  EXPECT_EQ(report_.losses_size(), 13);
}

TEST_F(WideRangesTest, ATiedTableStaysOneWeightInItsParts) {
  const onnx::ModelProto model = WithWeights(R"(g (int32[1,n] ids) => (float[1,n,1024] logits) {
      rows = Gather(w, ids)  t = Transpose(w)  logits = MatMul(rows, t) })",
                                             {{"w", {1024, 256}}});
  // The first and the last row of each part, and one that counts from the end.
  AddSample("s/ids.npy",
            Npy("<i4", "1, 6", BytesOf(std::vector<int32_t>{0, 31, 32, 1023, -1, -1000})));
  for (const char* first : {"", "compress_weights, "}) {
    EXPECT_LT(Quantize(absl::StrCat(first, kMixed, ")"), model), 0.12);
    EXPECT_EQ(counter("quantized"), 2);
    EXPECT_EQ(CountOf("GatherBlockQuantized"), 2);
    EXPECT_LT(report_.output().bytes(), report_.input().bytes() / 6);
  }
}

TEST(WideRanges, TheirOptionsAreForMatMulNBits) {
  for (const char* options : {"byte_scales", "bits=4, mixed", "format=matmul_nbits, mixed",
                              "format=matmul_nbits, scale_channels"}) {
    EXPECT_THAT(RunPass(absl::StrCat("quantize_weights(", options, ")"), SpelledOutAttention()),
                Fails(Reason::kBadOption, "Add"));
  }
}

}  // namespace
}  // namespace onnxmill
