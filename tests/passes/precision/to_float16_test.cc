#include "tests/support/jobs.h"
#include "tests/support/pass_harness.h"
#include "tests/support/random_graph.h"

namespace onnxmill {
namespace {

using ::testing::ElementsAre;

constexpr Checks kHalved = {.tolerance = 1e-2};
constexpr Checks kNotRun = {.same_outputs = false};

// The operators that stay float32, in order.
std::vector<std::string> Kept(std::string_view chain, const onnx::ModelProto& model) {
  const Sandbox sandbox;
  const v1::Report report =
      Must(ConvertFile(sandbox.Write("in", model.SerializeAsString()), sandbox / "out", {chain}));
  std::vector<std::string> kept;
  for (const v1::KeptNode& entry : report.kept_nodes()) {
    const std::string_view node = absl::StripPrefix(entry.node(), "the ");
    kept.emplace_back(node.substr(0, node.find(' ')));
  }
  return kept;
}

// The same, after the harness has checked the result.
std::vector<std::string> KeptIn(std::string_view text, std::string_view chain = "to_float16",
                                const Checks& checks = kHalved) {
  EXPECT_EQ(RunPass(chain, text, checks).status, absl::OkStatus());
  return Kept(chain, ParseModel(text));
}

int TypeOf(const onnx::ValueInfoProto& info) { return info.type().tensor_type().elem_type(); }

TEST(ToFloat16, CastsOnceAtEachEnd) {
  const PassRun run = RunPass("to_float16", R"(
    g (float[2] x) => (float[2] y, float[2] z) <float[2] w = {1, 2}, float[2] a> {
      a = Mul(x, w)  y = Add(a, x)  z = Relu(y)
    })",
                              kHalved);
  EXPECT_THAT(OpTypes(run.model.graph()),
              ElementsAre("Cast", "Mul", "Add", "Cast", "Relu", "Cast"));
  EXPECT_THAT(Names(run.model.graph().output()), ElementsAre("y", "z"));
  EXPECT_EQ(run.model.graph().initializer(0).data_type(), onnx::TensorProto::FLOAT16);
  EXPECT_EQ(TypeOf(run.model.graph().value_info(0)), onnx::TensorProto::FLOAT16);
}

TEST(ToFloat16, KeepIoTakesNames) {
  const std::string_view text = R"(
    g (float[2] x, float[2] past0) => (float[2] y, float[2] present0) {
      present0 = Add(x, past0)  y = Neg(present0)
    })";
  const onnx::GraphProto graph =
      RunPass("to_float16(keep_io=y, keep_io=x*)", text, kNotRun).model.graph();
  EXPECT_THAT((std::vector{TypeOf(graph.input(0)), TypeOf(graph.input(1)), TypeOf(graph.output(0)),
                           TypeOf(graph.output(1))}),
              ElementsAre(1, 10, 1, 10));
  EXPECT_THAT(OpTypes(RunPass("to_float16(keep_io=False)", text, kNotRun).model.graph()),
              ElementsAre("Add", "Neg"));
}

TEST(ToFloat16, KeepsWhatIsNamedAndRefusesANameThatMatchesNothing) {
  const std::string_view text = R"(
    g (float[2] x) => (float[2] y) { a = Neg(x)  ["/b/Erf"] b = Erf(a)  c = Abs(b)  y = Softmax(c) })";
  EXPECT_THAT(KeptIn(text, "to_float16(keep_op=softmax, keep_node=/b/*, keep_node=a)"),
              ElementsAre("Neg", "Erf", "Softmax"));
  EXPECT_THAT(RunPass("to_float16(keep_op=Sofmax)", text),
              Fails(Reason::kCannotConvert, "\"softmax\""));
  EXPECT_THAT(RunPass("to_float16(keep_node=*z*)", text),
              Fails(Reason::kCannotConvert, "matches no node"));
  EXPECT_THAT(RunPass("to_float16(keep_io=logits)", text),
              Fails(Reason::kCannotConvert, "no input or output"));
}

TEST(ToFloat16, TheModelsOwnCastsGiveWhatIsReadAndNoneIsBackToBack) {
  const PassRun run = RunPass("to_float16", R"(
    g (int64[2] m, float[2] x) => (float[2] y, float[2] f) <float16[2] h = {15360, 16384}> {
      f = Cast <to = 1> (m)  w = Cast <to = 1> (h)  idle = Cast <to = 1> (x)
      a = Mul(f, w)  y = Add(a, idle)
    })",
                              kHalved);
  std::set<std::string> cast_outputs;
  for (const onnx::NodeProto& node : run.model.graph().node()) {
    if (node.op_type() != "Cast") continue;
    EXPECT_FALSE(cast_outputs.contains(node.input(0))) << node.output(0);
    cast_outputs.insert(node.output(0));
  }
  EXPECT_EQ(cast_outputs.size(), 4) << "m twice, x and y";
}

TEST(ToFloat16, SetsEveryAttributeThatCarriesAType) {
  const std::string_view text = R"(
    g (float[2,2] x) => (float[2,2] y) {
      s = Shape(x)  zeros = ConstantOfShape(s)  fill = ConstantOfShape <value = float[1] {2}> (s)
      one = Constant <value_float = 1.0> ()  row = Constant <value_floats = [1.0, 2.0]> ()
      y = Sum(x, zeros, fill, one, row)
    })";
  EXPECT_THAT(KeptIn(text), ElementsAre());
}

TEST(ToFloat16, GoesThroughSubgraphsFunctionsAndSequences) {
  const std::string_view text = R"(
    <ir_version: 8, opset_import: ["" : 17, "local" : 1]>
    g (float[2] x, bool c) => (float[2] y, float[3,2] z, float[4] j) <int64 n = {3}, bool go = {1}, float[2] w = {0.5, 2}> {
      y, z = Loop(n, go, x) <body = b (int64 i, bool on, float[2] v) => (bool still, float[2] next, float[2] each) {
        still = Identity(on)
        next = If(c) <then_branch = t () => (float[2] a) { a = local.Twice(v) },
                      else_branch = e () => (float[2] d) { d = Mul(v, w) }>
        each = Neg(next) }>
      empty = SequenceEmpty()  first = SequenceInsert(empty, y)  both = SequenceInsert(first, w)
      j = ConcatFromSequence <axis = 0> (both)
    }
    <domain: "local", opset_import: ["" : 17]>
    Twice (p) => (q) { two = Constant <value_float = 2.0> ()  q = Mul(p, two) })";
  EXPECT_THAT(KeptIn(text), ElementsAre());
}

TEST(ToFloat16, ASequenceThatLeavesTheModelHoldsItsNodesBack) {
  const std::string_view text = R"(
    g (float[2] x) => (seq(float[2]) s, float[2] y) <int64 i = {0}> {
      a = Neg(x)  s = SequenceConstruct(a)  b = SequenceAt(s, i)  y = Neg(b)
    })";
  EXPECT_THAT(KeptIn(text), ElementsAre("SequenceConstruct", "SequenceAt"));
  EXPECT_THAT(KeptIn(text, "to_float16(keep_io=x)", kNotRun), ElementsAre());
}

TEST(ToFloat16, KeepsWhatSteers) {
  EXPECT_THAT(KeptIn(R"(
    g (float[1,1,10,10] x) => (float[1,1,13,13] y) <float[4] base = {1, 1, 1, 1}, float[4] more = {0, 0, 0.3001, 0.3001}> {
      scales = Add(base, more)  r = Relu(x)  y = Resize <mode = "nearest"> (r, , scales)
    })"),
              ElementsAre("Add"));
}

TEST(ToFloat16, KeepsPositionsOnTheirWayIntoSin) {
  EXPECT_THAT(KeptIn(R"(
    g (int64[2] at, float[2] x) => (float[2] y) <int64 far = {5001}, float[2] rate = {1, 0.37}> {
      later = Add(at, far)  p = Cast <to = 1> (later)  angle = Mul(p, rate)  s = Sin(angle)
      wave = Sin(x)  y = Mul(s, wave)
    })"),
              ElementsAre("Mul", "Sin"));
}

TEST(ToFloat16, KeepsAnEpsilonWithTheNormAroundIt) {
  EXPECT_THAT(KeptIn(R"(
    g (float[2,4] x) => (float[2,4] y) <float two = {2}, float eps = {1e-12}, float[4] gain = {1, 2, 3, 4}> {
      mean = ReduceMean <axes = [1]> (x)  d = Sub(x, mean)  squares = Pow(d, two)
      variance = ReduceMean <axes = [1]> (squares)  safe = Add(variance, eps)  spread = Sqrt(safe)
      normal = Div(d, spread)  y = Mul(normal, gain)
    })"),
              ElementsAre("ReduceMean", "Sub", "Pow", "ReduceMean", "Add", "Sqrt", "Div"));
}

TEST(ToFloat16, FindsAnEpsilonInEachFormThatExportersWrite) {
  for (const char* form :
       {"e = Identity(eps)  safe = Add(n, e)", "e = CastLike(eps, n)  safe = Max(n, e)",
        "e = Cast <to = 1> (wide)  safe = Add(n, e)", "safe = Add(n, pair)",
        R"(safe = If(c) <then_branch = t () => (float[2] a) { a = Add(n, eps) },
                                               else_branch = f () => (float[2] b) { b = Identity(pair) }>)"}) {
    EXPECT_THAT(
        KeptIn(absl::StrCat(
            R"(g (float[2] x, bool c) => (float[2] y) <float eps = {1e-12}, double wide = {1e-12}, float[2] pair = {1e-9, 1e-9}> {
        n = Relu(x) )",
            form, " y = Div(n, safe) }")),
        ::testing::Contains("Div"))
        << form;
  }
  EXPECT_THAT(KeptIn(R"(<ir_version: 5, opset_import: ["" : 10]>
    g (float[2] x) => (float[2] y) { n = Relu(x)  safe = Clip <min = 1e-12> (n)  y = Log(safe) })"),
              ElementsAre("Clip", "Log"));
}

TEST(ToFloat16, KeepsWhatReadsALargeInteger) {
  EXPECT_THAT(
      KeptIn(R"(g (float[2] x, int64[2] m) => (float[2] y, float[2] z) <int64 low = {-1000000000}> {
      count = Size(x)  n = Cast <to = 1> (count)  share = Div(x, n)  y = Neg(share)
      penalty = Mul(m, low)  mask = Cast <to = 1> (penalty)  scores = Add(x, mask)  p = Softmax(scores)  z = Neg(p) })"),
      ElementsAre("Div", "Add", "Softmax"));
}

TEST(ToFloat16, ClampsAMaskButKeepsALargeFactor) {
  const PassRun masked = RunPass("to_float16", R"(
    g (float[2] x) => (float[2] y) <float lowest = {-3.4e38}, float[2] hide = {0, 1}> {
      penalty = Mul(hide, lowest)  scores = Add(x, penalty)  y = Softmax(scores)
    })",
                                 kHalved);
  EXPECT_EQ(masked.model.graph().initializer(0).raw_data(), "\xFF\xFB");
  EXPECT_FALSE(masked.counters.contains("nodes_kept"));

  EXPECT_THAT(KeptIn(R"(
    g (float[2] x) => (float[2] y) <float big = {1e6}, float shift = {3}, float top = {3.4e38}> {
      bounded = Clip(x, , top)  up = Mul(bounded, big)  moved = Add(up, shift)  down = Div(moved, big)  y = Neg(down)
    })"),
              ElementsAre("Mul", "Add", "Div"));
}

TEST(ToFloat16, ALargeValueThatComesOutIsNoMask) {
  EXPECT_THAT(
      KeptIn(
          "g (float[2] x) => (float[1] y) <float k = {-2e9}> { a = Mul(x, k)  y = ReduceMax(a) }"),
      ElementsAre("Mul", "ReduceMax"));
}

TEST(ToFloat16, KnowsOnnxRuntimesOperatorsAndLeavesOthersAlone) {
  const std::string_view text = R"(
    <ir_version: 8, opset_import: ["" : 17, "com.microsoft" : 1]>
    g (float[1,2,4] x) => (float[1,2,4] y) <float[4] gain = {1, 2, 3, 4}> {
      a = com.microsoft.FastGelu(x)  b = com.microsoft.SkipSimplifiedLayerNormalization(a, x, gain)
      c = com.microsoft.QuickGelu(b)  y = Neg(c)
    })";
  EXPECT_THAT(KeptIn(text), ElementsAre());
  EXPECT_THAT(KeptIn(R"(
    <ir_version: 8, opset_import: ["" : 17, "theirs" : 1]>
    g (float[2] x) => (float[2] y) <float[2] w = {1, 2}> {
      a = Neg(x)  b = theirs.Op(a, w)  c = Relu(b)  y = Add(c, a)
    })",
                     "to_float16", kNotRun),
              ElementsAre("Op"));
}

TEST(ToFloat16, LeavesADefaultThatACallerMayOverride) {
  onnx::ModelProto model = MatMulChain(1, 32);
  *model.mutable_graph()->add_input() = ParseModel("g (float[32,32] w0) => () {}").graph().input(0);
  EXPECT_THAT(RunPass("to_float16", model, kHalved), Warns("remove_initializer_from_input"));
}

TEST(ToFloat16, RefusesAnOpsetWithoutCast) {
  EXPECT_THAT(
      RunPass(
          "to_float16",
          R"(<ir_version: 3, opset_import: ["" : 5]> g (float[2] x) => (float[2] y) { y = Neg(x) })"),
      Fails(Reason::kCannotConvert, "convert_opset(version=7)"));
}

TEST(ToFloat16, CalibrationKeepsJustWhatOverflowsInSubgraphsToo) {
  EXPECT_THAT(KeptIn(R"(
    g (float[8] x, bool c) => (float[8] y) <float k = {1000}, float lowest = {-3.4e38}> {
      a = Mul(x, k)
      b = If(c) <then_branch = t () => (float[8] p) { p = Neg(x) },
                 else_branch = e () => (float[8] q) { big = Mul(a, k)  less = Div(big, k)  q = Tanh(less) }>
      hidden = Less(x, b)  masked = Where(hidden, lowest, b)  y = Softmax(masked)
    })",
                     "to_float16(calibrate)", {.same_outputs = false, .idempotent = false}),
              ElementsAre("Mul", "Div"));
}

TEST(ToFloat16, ReportsWhatEachTensorLost) {
  onnx::ModelProto model = ParseModel("g (float[3] x) => (float[3] y) { y = Add(x, w) }");
  *model.mutable_graph()->add_initializer() = FloatTensor("w", {1 + 0x1p-12F, 1e-9F, 0});
  const Sandbox sandbox;
  for (const char* chain : {"to_float16", "compress_weights"}) {
    const v1::Report report =
        Must(ConvertFile(sandbox.Write("in", model.SerializeAsString()), sandbox / "out", {chain}));
    ASSERT_EQ(report.losses_size(), 1);
    EXPECT_EQ(report.losses(0).tensor(), "w");
    EXPECT_EQ(report.losses(0).max_error(), 0x1p-12);
    EXPECT_EQ(report.losses(0).snr_db(), 72.25);
    EXPECT_EQ(report.losses(0).flushed(), 1);
  }
}

TEST(ToFloat16, AnyGraphComputesNearlyTheSameAndCanGoBack) {
  for (unsigned seed = 0; seed < 40; ++seed) {
    SCOPED_TRACE(seed);
    const char* chain = seed % 2 == 0 ? "to_float16" : "to_float16(keep_io=false), to_float32";
    ASSERT_EQ(RunPass(chain, RandomGraph(seed),
                      {.tolerance = 3e-2, .dynamic_size = 1, .idempotent = false})
                  .status,
              absl::OkStatus());
  }
}

TEST(ToFloat16, KeepsASizeThatWasCastToFloatUnlessItIsKnownToBeSmall) {
  const auto mean = [](std::string_view length) {
    return absl::StrCat("g (float[", length, R"(] x) => (float[?] y) {
      s = Shape(x)  n = Cast <to = 1> (s)  t = ReduceSum(x)  m = Div(t, n)  y = Sub(x, m) })");
  };
  EXPECT_THAT(KeptIn(mean("samples")), ElementsAre("Div"));
  EXPECT_THAT(KeptIn(mean("2049")), ElementsAre("Div"));
  EXPECT_THAT(KeptIn(mean("64")), ElementsAre());
  EXPECT_THAT(KeptIn(mean("300"), "to_bfloat16", kNotRun), ElementsAre("Div"));
}

TEST(ToFloat16, KeepsGridsAndBoxes) {
  EXPECT_THAT(KeptIn(R"(g (float[1,1,4,4] x, float[1,2,2,2] flow) => (float[1,1,2,2] y) {
      f = Tanh(x)  grid = Neg(flow)  y = GridSample(f, grid) })"),
              ElementsAre("Neg", "GridSample"));
  EXPECT_THAT(
      KeptIn(
          R"(g (float[1,3,4] x, float[1,1,3] s) => (int64[?,3] y, float[1,1,3] t) <int64[1] most = {3}> {
      boxes = Abs(x)  t = Tanh(s)  y = NonMaxSuppression(boxes, s, most) })"),
      ElementsAre("Abs", "NonMaxSuppression"));
}

TEST(ToFloat16, DoesNotRoundWhatOnlyMovesBetweenFloat32Places) {
  EXPECT_THAT(KeptIn("g (float[2,3] x) => (float[3,2] y, float[3,2] z) { t = Transpose(x)  y = "
                     "Identity(t)  z = Tanh(t) }"),
              ElementsAre("Transpose", "Identity"));
  EXPECT_THAT(KeptIn("g (float[2,3] x) => (float[3,2] z) { t = Transpose(x)  z = Tanh(t) }"),
              ElementsAre());
}

TEST(ToFloat16, ChangesNothingWhereNoArithmeticWouldRunInFloat16) {
  const std::string_view text = R"(<ir_version: 8, opset_import: ["" : 17, "ai.onnx.ml" : 1]>
    g (float[1,2] x) => (float[1,4] y) {
      c = Cast <to = 1> (x)  d = Add(c, c)  row = Concat <axis = 1> (d, x)  y = ai.onnx.ml.Binarizer(row) })";
  EXPECT_THAT(RunPass("to_float16", text), ::testing::AllOf(IsUnchanged(), Warns("no arithmetic")));
  EXPECT_THAT(RunPass("to_float16(keep_io=false)", text, kNotRun), Counts("outputs_converted", 1));
}

TEST(ToFloat16, TakesATinyBiasForNoEpsilon) {
  const auto shifted = [](std::string_view reader) {
    return absl::StrCat(
        "g (float[2,2] x) => (float[2,2] y) <float b = {1e-7}> { a = Abs(x)  s = Add(a, b)  y = ",
        reader, "}");
  };
  EXPECT_THAT(KeptIn(shifted("MatMul(s, x)")), ElementsAre());
  EXPECT_THAT(KeptIn(shifted("Div(x, s)")), ElementsAre("Abs", "Add", "Div"));
}

TEST(ToFloat16, KeepsMeanVarianceNormalization) {
  EXPECT_THAT(KeptIn("g (float[2,2,2,2] x) => (float[2,2,2,2] y) { t = Tanh(x)  y = "
                     "MeanVarianceNormalization <axes = [2,3]> (t) }"),
              ElementsAre("MeanVarianceNormalization"));
}

TEST(ToFloat16, TakesASparseInitializer) {
  onnx::ModelProto model =
      ParseModel("g (float[4] x) => (float[4] y) { s = Add(x, w)  y = Tanh(s) }");
  onnx::SparseTensorProto& sparse = *model.mutable_graph()->add_sparse_initializer();
  sparse.add_dims(4);
  *sparse.mutable_values() = FloatTensor("w", {0.5F});
  *sparse.mutable_indices() =
      RawTensor("", onnx::TensorProto::INT64, {1}, BytesOf(std::vector<int64_t>{2}));
  const PassRun run =
      RunPass("to_float16", model, {.valid = false, .tolerance = 1e-2, .idempotent = false});
  EXPECT_EQ(run.status, absl::OkStatus());
  EXPECT_TRUE(run.changed);
}

TEST(ToFloat16, SaysHowManyBytesItLeft) {
  onnx::ModelProto model =
      ParseModel("g (float[1,32] x) => (float[1,32] y) { p = MatMul(x, w)  y = Tanh(p) }");
  *model.mutable_graph()->add_initializer() = NoiseTensor("w", {32, 32});
  EXPECT_THAT(RunPass("to_float16(keep_op=MatMul)", model, kHalved),
              Counts("bytes_left_kept_readers", 4096));
}

}  // namespace
}  // namespace onnxmill
