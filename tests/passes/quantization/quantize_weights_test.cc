#include "absl/strings/str_format.h"
#include "tests/passes/quantization/int8_test.h"

namespace onnxmill {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;

// `graph` has one weight, w.
onnx::ModelProto WithWeight(std::string_view graph, const std::vector<int64_t>& dims,
                            int opset = 21) {
  onnx::ModelProto model =
      ParseModel(absl::StrCat("<ir_version: 8, opset_import: [\"\" : ", opset, "]>", graph));
  *model.mutable_graph()->add_initializer() = NoiseTensor("w", dims);
  return model;
}

onnx::ModelProto Product(int opset = 21) {
  return WithWeight("g (float[1,70] x) => (float[1,9] y) { y = MatMul(x, w) }", {70, 9}, opset);
}

onnx::ModelProto TiedTable() {
  return WithWeight(R"(g (int64[1,2] ids) => (float[1,2,9] y, float[1,2,64] rows) {
      rows = Gather(w, ids)  t = Transpose(w)  y = MatMul(rows, t) })",
                    {9, 64});
}

// Each model puts out the very values of its weight, so the error is that of rounding alone.
TEST(QuantizeWeights, EveryFormRestoresEachValueToWithinAStep) {
  const auto through_identity = [](std::string_view node, int size,
                                   const std::vector<int64_t>& dims) {
    return WithWeight(
        absl::StrCat("g () => (float[?,?] y) <int64[2] s = {", size, ",", size,
                     "}> { zeros = ConstantOfShape(s)  eye = EyeLike(zeros) ", node, "}"),
        dims);
  };
  const std::vector<onnx::ModelProto> models = {
      through_identity("y = MatMul(eye, w)", 71, {71, 9}),
      through_identity("y = Gemm <transB = 1> (eye, w)", 71, {9, 71}),
      through_identity("one = Constant <value_float = 1.0> ()  y = Gemm(eye, w, one)", 33,
                       {33, 20}),
      through_identity("t = Transpose(w)  same = Identity(t)  y = MatMul(eye, same)", 64, {9, 64}),
      WithWeight(
          "g () => (float[2,2,96] y) <int64[2,2] ids = {8, 0, -2, 3}> { y = Gather(w, ids) }",
          {9, 96}),
      WithWeight("g () => (float[2,64] y) <int64[2] ids = {8, 0}> { t = Transpose(w)  y = "
                 "Gather(t, ids) }",
                 {64, 9}),
      WithWeight("g () => (float[41] y) <int64 id = {8}> { y = Gather(w, id) }", {9, 41}),
      WithWeight(
          R"(g () => (float[1,7,1] y) <int64[3] s = {1, 9, 5}, int64[3] p = {0, 0, 0}, int64[1,3] at = {0, 8, 4}, float[1] one = {1}> {
          zeros = ConstantOfShape(s)  x = ScatterND(zeros, at, one)  y = Conv(x, w) })",
          {7, 9, 5})};
  for (const char* form : {"block_size=0", "block_size=16", "format=matmul_nbits, block_size=32"}) {
    for (const int bits : {8, 4}) {
      for (const bool symmetric : {true, false}) {
        const std::string chain = absl::StrCat("quantize_weights(bits=", bits,
                                               ", symmetric=", symmetric, ", ", form, ")");
        for (size_t i = 0; i < models.size(); ++i) {
          SCOPED_TRACE(absl::StrCat(chain, " on model ", i));
          EXPECT_THAT(RunPass(chain, models[i],
                              {.tolerance = bits == 8 ? 1.0 / 127 : 1.0 / 8, .idempotent = false}),
                      Counts("quantized", 1));
        }
      }
    }
  }
}

TEST(QuantizeWeights, WritesDequantizeLinearWithAScaleForEachOutputChannel) {
  const onnx::GraphProto graph =
      RunPass("quantize_weights(symmetric)", Product(13), {.tolerance = 0.05}).model.graph();
  EXPECT_THAT(OpTypes(graph), ElementsAre("DequantizeLinear", "MatMul"));
  EXPECT_EQ(graph.initializer(0).data_type(), onnx::TensorProto::INT8);
  EXPECT_THAT(graph.initializer(1).dims(), ElementsAre(9));
}

TEST(QuantizeWeights, ATiedTableIsStoredOnceAndGatheredFirst) {
  const PassRun standard =
      RunPass("quantize_weights(bits=4, symmetric)", TiedTable(), {.tolerance = 0.05});
  EXPECT_THAT(OpTypes(standard.model.graph()),
              ElementsAre("Gather", "Cast", "Gather", "Unsqueeze", "DequantizeLinear", "Mul",
                          "Transpose", "MatMul"));
  EXPECT_THAT(standard.model.graph().initializer(1).dims(), ElementsAre(9));
  EXPECT_THAT(standard, Counts("kept_at_8_bits", 1));

  const PassRun fast =
      RunPass("quantize_weights(format=matmul_nbits)", TiedTable(), {.tolerance = 0.05});
  EXPECT_THAT(OpTypes(fast.model.graph()),
              ElementsAre("Reshape", "GatherBlockQuantized", "MatMulNBits"));
}

TEST(QuantizeWeights, GoesWithFloat16InEitherOrder) {
  for (const char* chain : {"to_float16, quantize_weights", "quantize_weights, to_float16",
                            "to_float16, quantize_weights(format=matmul_nbits, symmetric)",
                            "quantize_weights(format=matmul_nbits), to_float16"}) {
    EXPECT_THAT(RunPass(chain, TiedTable(), {.tolerance = 0.08, .idempotent = false}),
                Counts("quantized", 1))
        << chain;
  }
}

TEST(QuantizeWeights, TakesAConstantThatABranchReads) {
  onnx::ModelProto model = ParseModel(R"(g (float[1,70] x, bool c) => (float[1,9] y) {
      w = Constant <value = float[1] {0}> ()
      y = If(c) <then_branch = t () => (float[1,9] a) { a = MatMul(x, w) },
                 else_branch = e () => (float[1,9] b) { n = Neg(x)  b = MatMul(n, w) }> })");
  *model.mutable_graph()->mutable_node(0)->mutable_attribute(0)->mutable_t() =
      NoiseTensor("", {70, 9});
  EXPECT_THAT(RunPass("quantize_weights", model, {.tolerance = 0.05}), Counts("quantized", 1));
}

TEST(QuantizeWeights, LeavesAloneWhatItShould) {
  EXPECT_THAT(RunPass("quantize_weights(keep_op=MatMul)", Product()),
              AllOf(IsUnchanged(), Counts("skipped_kept", 1)));
  EXPECT_THAT(
      RunPass(
          "quantize_weights",
          WithWeight(
              "g (float[1,70] x) => (float[1,9] y, float[70,9] z) { y = MatMul(x, w)  z = Neg(w) }",
              {70, 9})),
      AllOf(IsUnchanged(), Counts("skipped_other_readers", 1)));
  onnx::ModelProto infinite = Product();
  infinite.mutable_graph()->mutable_initializer(0)->mutable_raw_data()->replace(
      400, 4, BytesOf(std::vector{INFINITY}));
  EXPECT_THAT(RunPass("quantize_weights", infinite, {.same_outputs = false}),
              AllOf(IsUnchanged(), Counts("skipped_out_of_range", 1)));
}

TEST_F(JobTest, QuantizesApartTheWeightsThatReadOneRangeAsDifferentTypes) {
  onnx::ModelProto model =
      WithWeight(R"(g (float[1,32] x, float16[1,32] u) => (float[1,16] y, float16[1,32] z) {
      y = MatMul(x, w)  z = MatMul(u, v) })",
                 {32, 16});
  const std::string bytes(2048, '<');  // Finite in both types.
  onnx::GraphProto& graph = *model.mutable_graph();
  *graph.add_initializer() = RawTensor("v", onnx::TensorProto::FLOAT16, {32, 32}, bytes);
  for (onnx::TensorProto& weight : *graph.mutable_initializer()) MakeExternal(weight, "w.bin");
  sandbox_.Write("in/w.bin", bytes);
  JobSettings settings = {"quantize_weights"};
  settings.more.mutable_start()->mutable_verify();
  const v1::Report report = Must(Convert(model, settings));
  EXPECT_EQ(report.losses_size(), 2);
  EXPECT_EQ(report.verification().verdict(), v1::VERDICT_PASSED);
}

TEST(QuantizeWeights, RefusesWithTheWayOut) {
  EXPECT_THAT(RunPass("quantize_weights(bits=4)", Product(17)),
              Fails(Reason::kCannotConvert,
                    "convert_opset(version=21), quantize_weights(bits=4, block_size=32)"));
  EXPECT_THAT(RunPass("quantize_weights", Product(12)),
              Fails(Reason::kCannotConvert, "version=13"));
  for (const char* options :
       {"bits=3", "format=gguf", "block_size=-1", "format=matmul_nbits, block_size=48"}) {
    EXPECT_THAT(RunPass(absl::StrCat("quantize_weights(", options, ")"), Product()),
                Fails(Reason::kBadOption, "not "));
  }
}

TEST(QuantizeWeights, TakesRecurrentTransposedStackedAndLeftWeights) {
  const std::vector<onnx::ModelProto> models = {
      WithWeight(
          R"(g (float[2,1,8] x) => (float[2,2,1,8] y) { y = LSTM <hidden_size = 8, direction = "bidirectional"> (x, w, w) })",
          {2, 32, 8}),
      WithWeight(
          "g (float[2,1,12] x) => (float[1,1,12] h) { _, h = GRU <hidden_size = 12> (x, w, w) }",
          {1, 36, 12}),
      WithWeight("g (float[1,6,2,2] x) => (float[1,5,4,4] y) { y = ConvTranspose(x, w) }",
                 {6, 5, 3, 3}),
      WithWeight("g (float[2,20] x) => (float[3,2,9] y) { y = MatMul(x, w) }", {3, 20, 9}),
      WithWeight("g (float[20,2] x) => (float[3,9,2] y) { y = MatMul(w, x) }", {3, 9, 20}),
      WithWeight("g (float[40,2] x) => (float[9,2] y) { y = MatMul(w, x) }", {9, 40})};
  for (const char* form : {"block_size=0", "block_size=16", "symmetric", "format=matmul_nbits"}) {
    for (const onnx::ModelProto& model : models) {
      SCOPED_TRACE(absl::StrCat(form, " ", GraphText(model).substr(0, 90)));
      EXPECT_THAT(RunPass(absl::StrCat("quantize_weights(", form, ")"), model,
                          {.tolerance = 0.04, .idempotent = false}),
                  Counts("quantized", 1));
    }
  }
}

TEST(QuantizeWeights, SaysHowManyBytesItLeftAndWhy) {
  const auto left = [](std::string_view node, int opset = 21) {
    onnx::ModelProto model = WithWeight(
        absl::StrCat("g (float[32,32] x) => (float[32,32] y) { y = ", node, "}"), {32, 32}, opset);
    onnx::OperatorSetIdProto& import = *model.add_opset_import();
    import.set_domain("com.microsoft");
    import.set_version(1);
    return RunPass("quantize_weights", model);
  };
  EXPECT_THAT(left("Add(x, w)"), Counts("bytes_left_other_operators", 4096));
  EXPECT_THAT(left("com.microsoft.CDist(x, w)"), Counts("bytes_left_custom_operators", 4096));
  EXPECT_THAT(left("MatMul(w, x)", 11),
              AllOf(Counts("bytes_left_old_opset", 4096), Warns("convert_opset")));
}

TEST(QuantizeWeights, WritesWhatOtherRuntimesReadAlike) {
  const PassRun table = RunPass("quantize_weights(bits=4, symmetric, format=matmul_nbits)",
                                TiedTable(), {.tolerance = 0.5});
  EXPECT_EQ(table.model.graph().node(1).input_size(), 4);
  const PassRun signs =
      RunPass("quantize_weights(bits=4, symmetric)", Product(), {.tolerance = 0.5});
  const std::string& scales = signs.model.graph().initializer(1).raw_data();
  for (size_t at = 3; at < scales.size(); at += 4) EXPECT_EQ(scales[at] & 0x80, 0);
}

TEST(QuantizeWeights, SetsTheAccuracyLevelAndWidensTheNodesThatAreNamed) {
  const PassRun run = RunPass("quantize_weights(bits=4, format=matmul_nbits, wide_node=y)",
                              Product(), {.tolerance = 0.1});
  EXPECT_THAT(GraphText(run.model), AllOf(::testing::HasSubstr("accuracy_level: int = 4"),
                                          ::testing::HasSubstr("bits: int = 8")));
  EXPECT_THAT(RunPass("quantize_weights(accuracy_level=4)", Product()),
              Fails(Reason::kBadOption, "format=matmul_nbits"));
}

TEST(QuantizeWeights, AKeptTableStaysFloatAndItsHeadDoesNot) {
  const PassRun run = RunPass("quantize_weights(bits=4, format=matmul_nbits, keep_op=Gather)",
                              TiedTable(), {.tolerance = 0.5});
  EXPECT_THAT(OpTypes(run.model.graph()), ElementsAre("Gather", "MatMulNBits"));
  EXPECT_THAT(RunPass("quantize_weights(keep_op=Gather, keep_op=MatMul)", TiedTable()),
              IsUnchanged());
}

class CalibratedWeights : public Int8Test {
 protected:
  void SetUp() override { AddNoise(4, {64, 12}); }
};

// Its 72 inputs are mixtures of 12 numbers, and some are far larger than others.
onnx::ModelProto Correlated(std::string_view product, const std::vector<int64_t>& dims) {
  onnx::ModelProto model = WithWeights(absl::StrCat(R"(<ir_version: 10, opset_import: ["" : 21]>
    g (float[n,12] x) => (float[n,301] y) { [mixer] m = MatMul(x, u)  h = Mul(m, gain)  y = )",
                                                    product, "}"),
                                       {{"u", {12, 72}}, {"gain", {72}}, {"w", dims}});
  for (size_t i = 0; i < 72; i += 8) Scale(model, "gain", i, 1, 10);
  return model;
}

TEST_F(CalibratedWeights, EachMethodErrsLessThanTheOneBeforeInEveryForm) {
  for (const auto& model :
       {Correlated("MatMul(h, w)", {72, 301}), Correlated("Gemm <transB = 1> (h, w)", {301, 72})}) {
    for (const char* form :
         {"bits=4", "bits=4, symmetric", "symmetric", "bits=4, format=matmul_nbits",
          "bits=4, format=matmul_nbits, symmetric", "format=matmul_nbits"}) {
      SCOPED_TRACE(form);
      const auto error = [&](std::string_view method) {
        Quantize(absl::StrCat("quantize_weights(keep_node=mixer, method=", method, ", ", form, ")"),
                 model);
        return report_.verification().outputs(0).rms_error();
      };
      const double nearest = error("nearest");
      const uint64_t bytes = report_.output().bytes();
      const double importance = error("importance");
      EXPECT_LT(importance, 0.9 * nearest);
      EXPECT_LT(error("gptq"), 0.8 * importance);
      EXPECT_EQ(report_.output().bytes(), bytes);
    }
  }
}

TEST_F(CalibratedWeights, GiveTheSameBytesAtAnyBudgetAndOnAnyNumberOfThreads) {
  const onnx::ModelProto model = Correlated("MatMul(h, w)", {72, 301});
  const std::string_view chain = "to_float16, quantize_weights(bits=4, method=gptq)";
  more_.mutable_start()->set_no_verify(true);
  Must(Convert(model, {.chain = chain, .threads = 1, .more = more_}));
  const std::string whole = ReadBytes(output());
  more_.mutable_start()->mutable_trials()->set_run_memory_bytes(200 * kKiB);
  Must(Convert(model, {.chain = chain, .threads = 3, .more = more_}));
  EXPECT_TRUE(ReadBytes(output()) == whole);
}

// A sum of `count` products, of which number `loud` counts 30 times as much as each other one.
onnx::ModelProto WithALoudWeight(int count, int loud) {
  std::string nodes = "h = MatMul(x, u)  s0 = Sub(h, h)";
  Weights weights = {{"u", {12, 64}}};
  for (int i = 0; i < count; ++i) {
    absl::StrAppendFormat(&nodes, " p%1$d = MatMul(h, w%1$d)  s%2$d = Add(s%1$d, p%1$d)", i, i + 1);
    weights[absl::StrCat("w", i)] = {64, 64};
  }
  onnx::ModelProto model = WithWeights(absl::StrCat(R"(<ir_version: 10, opset_import: ["" : 21]>
    g (float[n,12] x) => (float[n,64] y) { [mixer] )",
                                                    nodes, " y = Neg(s", count, ") }"),
                                       weights);
  Scale(model, absl::StrCat("w", loud), 0, 4096, 30);
  return model;
}

TEST_F(CalibratedWeights, SpendASizeWhereItHelpsMost) {
  for (const auto& [count, form] :
       {std::pair(5, "method=gptq"), std::pair(70, "format=matmul_nbits")}) {
    const onnx::ModelProto model = WithALoudWeight(count, 3);
    const auto chain = [&](std::string_view size) {
      return absl::StrCat("quantize_weights(bits=4, keep_node=mixer, ", form, ", max_size=", size,
                          ")");
    };
    const std::string refusal(ConvertVerified(chain("1KiB"), model).status().message());
    const size_t advice = refusal.find("max_size=");
    ASSERT_NE(advice, std::string::npos) << refusal;
    const uint64_t least = std::stoull(refusal.substr(advice + 9)) * kKiB;
    Quantize(chain(absl::StrCat(least)), model);
    const double narrow = report_.verification().outputs(0).rms_error();
    EXPECT_EQ(counter("kept_at_8_bits"), 0);

    Quantize(chain(absl::StrCat(least + 2500)), model);
    EXPECT_LE(report_.output().bytes(), least + 2500);
    EXPECT_LT(report_.verification().outputs(0).rms_error(), narrow / 2);
    ASSERT_EQ(report_.losses_size(), count);
    for (const v1::TensorLoss& loss : report_.losses()) {
      EXPECT_EQ(loss.bits(), loss.tensor() == "w3" ? 8 : 4) << loss.tensor();
      EXPECT_GT(loss.harm(), 0);
    }
  }
}

TEST_F(CalibratedWeights, FallBackWhereTheSamplesSayNothing) {
  onnx::ModelProto model = Correlated("MatMul(h, w)", {72, 301});
  Scale(model, "gain", 0, 3, 0);
  Quantize("quantize_weights(method=gptq)", model);
  EXPECT_EQ(counter("dead_channels"), 3);
  Scale(model, "gain", 0, 72, 0);
  Quantize("quantize_weights(method=gptq)", model);
  EXPECT_EQ(counter("searched_without_samples"), 1);
  more_.clear_samples();
  EXPECT_THAT(ConvertVerified("quantize_weights(method=GPTQ)", model),
              Fails(Reason::kBadUsage, "`samples`"));
}

using SharedLayerTest = Int8Test;

TEST_F(SharedLayerTest, GptqGivesTheSameBytesHoweverItsReadersAreCut) {
  const onnx::ModelProto model = WithWeights(R"(g (float[n,300] x) => (float[n,300] y) {
      a = MatMul(x, w)  b = Tanh(a)  c = MatMul(b, w)  d = Tanh(c)  y = MatMul(d, w) })",
                                             {{"w", {300, 300}}});
  AddNoise(6, {100, 300});
  limits().set_max_rms_error(10);
  Quantize("quantize_weights(bits=4, format=matmul_nbits, method=gptq)", model);
  const std::string whole = ReadBytes(output());
  more_.mutable_start()->mutable_trials()->set_run_memory_bytes(2 * kMiB);
  Quantize("quantize_weights(bits=4, format=matmul_nbits, method=gptq)", model);
  EXPECT_TRUE(ReadBytes(output()) == whole);
}

}  // namespace
}  // namespace onnxmill
