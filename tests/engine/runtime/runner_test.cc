#include "engine/runtime/runner.h"

#include <csignal>
#include <random>

#include "engine/io/reader.h"
#include "engine/rewrite/probes.h"
#include "engine/runtime/isolation.h"
#include "engine/runtime/route.h"
#include "engine/samples/samples.h"
#include "tests/support/models.h"
#include "tests/support/random_graph.h"
#include "tests/support/verifying.h"

namespace onnxmill {
namespace {

using ::testing::Gt;

class RunnerTest : public VerifierTest {
 protected:
  struct Outcome {
    std::map<std::string, std::string> outputs;
    size_t pieces;
  };

  Outcome RunWithin(uint64_t budget, const onnx::ModelProto& proto) {
    Spill spill(sandbox_ / "spill");
    const auto files = Must(FindModelFiles(sandbox_.Write("model", proto.SerializeAsString())));
    const TrialSettings settings = {.budget = {.bytes = budget}};
    const Runner runner(Must(ReadModel(files, spill)).model, settings, spill);
    const Samples samples(Must(MakeUpInputs(Must(InputsOf(runner.model())), settings, {2, 16})));
    Outcome outcome;
    const auto keep = [&](size_t sample, const NamedValue& output) {
      for (const Tensor& part : output.parts) {
        outcome.outputs[absl::StrCat(output.name, "/", sample)] += Must(part.payload()->ReadAll());
      }
      return absl::OkStatus();
    };
    outcome.pieces = Must(runner.Run(samples.All(), {.on_output = keep})).pieces;
    return outcome;
  }
};

TEST_F(RunnerTest, GivesTheSameBytesHoweverAModelIsCut) {
  for (unsigned seed = 0; seed < 25; ++seed) {
    const onnx::ModelProto model = RandomGraph(seed);
    const Outcome whole = RunWithin(kGiB, model);
    EXPECT_EQ(whole.pieces, 1);
    const size_t steps = std::ranges::count_if(
        model.graph().node(), [](const auto& it) { return it.op_type() != "Constant"; });
    for (const uint64_t budget : {uint64_t{1}, 50 * kKiB}) {
      const Outcome cut = RunWithin(budget, model);
      // The branch of a switch is cut too.
      if (budget == 1 && SwitchOf(ModelOf(model)) == nullptr) EXPECT_EQ(cut.pieces, steps) << seed;
      EXPECT_TRUE(cut.outputs == whole.outputs) << seed;
    }
  }
}

TEST_F(RunnerTest, CarriesSequencesAndPassesOnWhatNoNodeMakes) {
  const onnx::ModelProto model = ParseModel(
      R"(g (float[2] x) => (float[4] y, float[2] x, float[2] w, float[2] n) <float[2] w = {1, 2}> {
      n = Neg(w)  a = Add(x, n)  s = SequenceConstruct(a, x)  y = ConcatFromSequence <axis = 0> (s) })");
  EXPECT_EQ(RunWithin(kGiB, model).outputs.size(), 4);
  EXPECT_TRUE(RunWithin(1, model).outputs == RunWithin(kGiB, model).outputs);
}

TEST_F(RunnerTest, FiguresAndCalibrationDoNotDependOnTheBudget) {
  const onnx::ModelProto model = MatMulChain(8, 256);
  AddNoise(3, {1, 256});
  const v1::Report whole = Must(ConvertVerified("to_float16(calibrate)", model));
  const std::string bytes = ReadBytes(output());
  more_.mutable_start()->mutable_trials()->set_run_memory_bytes(kMiB);
  const v1::Report cut = Must(ConvertVerified("to_float16(calibrate)", model));
  EXPECT_GT(whole.kept_nodes_size(), 0);
  EXPECT_TRUE(ReadBytes(output()) == bytes);
  EXPECT_THAT(cut.verification().pieces(), Gt(2));
  EXPECT_EQ(cut.verification().emulated_outputs(0).rms_error(),
            whole.verification().emulated_outputs(0).rms_error());
}

TEST_F(RunnerTest, RefusesANodeThatCannotFitWithTheSizeThatWouldDo) {
  onnx::ModelProto model = MatMulChain(2, 1024);
  model.mutable_graph()->mutable_node(0)->set_name("wide");
  more_.mutable_start()->mutable_trials()->set_run_memory_bytes(kMiB);
  EXPECT_THAT(ConvertVerified("to_float16", model),
              ::testing::AllOf(Fails(Reason::kLimitExceeded, "MatMul node \"wide\" needs"),
                               Fails(Reason::kLimitExceeded, "`run_memory` 9MiB")));
  more_.mutable_start()->mutable_trials()->set_run_memory_bytes(9 * kMiB);
  EXPECT_THAT(Must(ConvertVerified("to_float16", model)).verification(), Passes());
}

TEST_F(RunnerTest, GuessesThatCompoundGetNoModelRefused) {
  std::string text =
      R"(g (float[8,1] x) => (float[?,1] h12) <int64[1] last = {1}, bool[8] rows = {1,0,1,1,0,1,1,1}> {
      h0 = Compress <axis = 0> (x, rows))";
  for (int i = 0; i < 12; ++i) {
    absl::StrAppend(&text, " p", i, " = MatMul(h", i, ", w) h", i + 1, " = ReduceSum(p", i,
                    ", last)");
  }
  onnx::ModelProto model = ParseModel(text + " }");
  *model.mutable_graph()->add_initializer() = NoiseTensor("w", {1, 64});
  EXPECT_THAT(Must(Compare(model, model)), Passes());
}

TEST_F(RunnerTest, EachProbeSeesTheSamplesInOrderOnAnyThreads) {
  Spill spill(sandbox_ / "spill");
  const Model model = ModelOf(R"(g (float[n] x, float[1] side) => (float[n] y) <float zero = {0}> {
      a = Neg(x)  on = Greater(side, zero)
      b = If(on) <then_branch = t () => (float[n] p) { p = Abs(a) },
                  else_branch = e () => (float[n] q) { q = Relu(a) }>
      y = Exp(b) })");
  std::mt19937 random(1);
  std::vector<Feeds> all;
  for (int i = 0; i < 200; ++i) {
    const Floats side = {random() % 2 == 0 ? 1.0F : -1.0F};
    all.push_back({{"x", {Tensor::FloatList(Floats(1 + (random() % 20'000)))}},
                   {"side", {Tensor::FloatList(side)}}});
  }
  const TrialSettings settings = {.threads = 5, .is_repeatable = true};
  const Runner runner(Must(WithProbes(model, {DataType::kFloat}, spill)).model, settings, spill);
  std::map<size_t, std::vector<size_t>> places;
  const auto see = [&](const Observed& seen) {
    EXPECT_EQ(seen.values.size(), all[seen.place][0].parts[0].dims()[0]);
    places[seen.id].push_back(seen.place);
  };
  Must(runner.Run(SelectionOf(all), {.observer = see}));
  EXPECT_EQ(places.size(), 5);
  EXPECT_EQ(places[0].size(), all.size());
  for (const auto& [probe, seen] : places) EXPECT_TRUE(std::ranges::is_sorted(seen)) << probe;
}

TEST(Route, TheLongestSampleCountsThoughAnotherHasMoreBytes) {
  const Model model = ModelOf(R"(<ir_version: 11, opset_import: ["" : 23]>
      g (float[b,n,8] x) => (float[b,n,8] y) { y = Attention <q_num_heads = 2, kv_num_heads = 2> (x, x, x) })");
  std::vector<Feeds> all;
  for (const Ints& dims : {Ints{16, 128, 8}, Ints{1, 2000, 8}, Ints{1, 4, 8}}) {
    all.push_back({{"x", {Tensor::OfFloats(Floats(*ElementCount(dims)), dims)}}});
  }
  const std::vector<Route> routes = Must(PlanRoutes(model, SelectionOf(all), {}, {}, nullptr));
  EXPECT_GT(routes.at(0).heaviest()->bytes, sizeof(float) * 2 * 2000 * 2000);
}

TEST(Route, SizesAreFollowedThroughTheRuntimesOwnOperators) {
  const Model model = ModelOf(R"(<ir_version: 10, opset_import: ["" : 21, "com.microsoft" : 1]>
      g (int64[b,n] ids, uint8[9,32] table, float[9,2] s, uint8[48,2,16] w, float[48,2] t) => (float[b,?,?] y) {
      rows = com.microsoft.GatherBlockQuantized <block_size = 32> (table, ids, s)
      all = com.microsoft.MatMulNBits <K = 64, N = 48, block_size = 32> (rows, w, t)
      y = com.microsoft.GroupQueryAttention <num_heads = 4, kv_num_heads = 1> (all) })");
  const Footprints found =
      Must(EstimateFootprints(model, {{"ids", {Tensor::OfInts(Ints(200), Ints{2, 100})}}}, kGiB));
  for (const auto& [name, width] :
       std::map<std::string, uint64_t>{{"rows", 64}, {"all", 48}, {"y", 32}}) {
    EXPECT_EQ(found.Of(&ValueNamed(model, name)), sizeof(float) * 200 * width) << name;
  }
}

TEST(Route, ScoresThatCrossACutDoNotWaitForAllSamples) {
  const Model model = ModelOf(R"(g (float[4096,8] x) => (float[4096,8] y) {
      t = Transpose(x)  s = MatMul(x, t)  p = Softmax(s)  a = MatMul(p, x)
      u = Transpose(a)  r = MatMul(a, u)  q = Softmax(r)  y = MatMul(q, a) })");
  const auto scratch_for = [&](size_t count) {
    const std::vector<Feeds> all(count, {{"x", {Tensor::OfFloats(Floats(32'768), Ints{4096, 8})}}});
    return Must(PlanRoutes(model, SelectionOf(all), {}, {.bytes = 140 * kMiB}, nullptr))
        .at(0)
        .ScratchOfAll(true);
  };
  EXPECT_GT(scratch_for(2), 128 * kMiB - 1);
  EXPECT_LE(scratch_for(500), 256 * kMiB);
}

TEST(Spill, RefusesAtOnceWhatWillNotFitAndDrawsOnWhatWasGranted) {
  const Sandbox sandbox;
  uint64_t reserved = 0;
  Spill spill(sandbox / "spill", [&](uint64_t bytes) {
    reserved += bytes;
    return absl::OkStatus();
  });
  EXPECT_THAT(spill.Expect(uint64_t{1} << 60), Fails(Reason::kDiskFull, "scratch space"));
  Must(spill.Expect(1000));
  const PayloadPtr first = Must(spill.Lend(*MemoryPayload(std::string(600, 'x'))));
  EXPECT_EQ(reserved, 1000);
  const PayloadPtr second = Must(spill.Copy(*first));
  EXPECT_EQ(reserved, 1200);
}

TEST(RunBudget, IsHalfOfTheMemoryAndNoMoreThanThereIs) {
  EXPECT_EQ(RunBudget::Of(0, kGiB).bytes, 512 * kMiB);
  EXPECT_EQ(RunBudget::Of(0, 64 * kGiB).bytes, 4 * kGiB);
  EXPECT_EQ(RunBudget::Of(0, kGiB).ceiling, 896 * kMiB);
  EXPECT_EQ(RunBudget::Of(2 * kGiB, kGiB).bytes, 896 * kMiB);
  EXPECT_EQ(RunBudget::Of(kMiB, kGiB).ceiling, kMiB);
}

class RunIsolatedTest : public ::testing::Test {
 protected:
  absl::Status Run(absl::FunctionRef<absl::Status()> work, auto&... kept) {
    return RunIsolated({}, spill_, work, kept...);
  }

  Sandbox sandbox_;
  Spill spill_{sandbox_ / "spill"};
};

TEST_F(RunIsolatedTest, CarriesBackWhatIsKeptAndNothingElse) {
  const PayloadPtr earlier = Must(spill_.Copy(*MemoryPayload("the parent's")));
  std::vector<int> numbers;
  PayloadPtr stored;
  int lost = 0;
  const auto work = [&]() -> absl::Status {
    numbers = {1, 2};
    lost = 1;
    ABSL_ASSIGN_OR_RETURN(stored, spill_.Copy(*MemoryPayload("the child's")));
    return absl::OkStatus();
  };
  Must(Run(work, numbers, stored));
  const PayloadPtr later = Must(spill_.Lend(*MemoryPayload("one more of the parent's")));
  EXPECT_THAT(numbers, ::testing::ElementsAre(1, 2));
  EXPECT_EQ(lost, 0);
  EXPECT_EQ(Must(stored->ReadAll()), "the child's");
  EXPECT_EQ(Must(earlier->ReadAll()), "the parent's");
  EXPECT_EQ(Must(later->ReadAll()), "one more of the parent's");
}

TEST_F(RunIsolatedTest, TellsACrashFromASignalThatWasSent) {
  const auto ending_by = [&](int signal) {
    return Run([&] {
      std::raise(signal);
      return absl::OkStatus();
    });
  };
  EXPECT_THAT(ending_by(SIGABRT), Fails(Reason::kCannotConvert, "crashes ONNX Runtime"));
  EXPECT_THAT(ending_by(SIGTERM), Fails(Reason::kCancelled, "signal 15"));
  EXPECT_THAT(ending_by(SIGKILL), Fails(Reason::kLimitExceeded, "memory"));
  EXPECT_THAT(Run([] { return Error(Reason::kBadSample, "two words"); }),
              Fails(Reason::kBadSample, "two words"));
}

TEST(Spill, UsesLentSpaceAgain) {
  const Sandbox sandbox;
  uint64_t reserved = 0;
  Spill spill(sandbox / "spill", [&](uint64_t bytes) {
    reserved += bytes;
    return absl::OkStatus();
  });
  std::mt19937 random(1);
  std::vector<std::pair<std::string, PayloadPtr>> held(8, {"", MemoryPayload("")});
  for (int i = 0; i < 2000; ++i) {
    auto& [bytes, loan] = held[random() % held.size()];
    ASSERT_EQ(Must(loan->ReadAll()), bytes);
    bytes.assign(random() % 1000, static_cast<char>(i));
    loan = Must(spill.Lend(*MemoryPayload(bytes)));
  }
  EXPECT_LT(reserved, 16'000);
  EXPECT_FALSE(std::filesystem::exists(sandbox / "spill"));
}

}  // namespace
}  // namespace onnxmill
