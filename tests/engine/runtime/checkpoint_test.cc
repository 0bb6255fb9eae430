#include "engine/runtime/checkpoint.h"

#include <array>
#include <map>
#include <random>
#include <thread>

#include "engine/rewrite/probes.h"
#include "engine/runtime/isolation.h"
#include "engine/runtime/passage.h"
#include "engine/runtime/runner.h"
#include "tests/support/models.h"
#include "tests/support/verifying.h"

namespace onnxmill {
namespace {

using ::testing::ElementsAre;
using ::testing::SizeIs;

class CheckpointTest : public ::testing::Test {
 protected:
  // As a new process would.
  void Restart(const std::string& job = "job") {
    trials_.checkpoint = std::make_shared<Checkpoint>(folder_ / "a-", [job] { return job; });
  }

  // The result of a run that would give `text`.
  std::string Run(const std::string& text) {
    PayloadPtr result;
    const auto work = [&] {
      result = MemoryPayload(text);
      return absl::OkStatus();
    };
    Must(RunIsolated(trials_, spill_, work, result));
    return Must(result->ReadAll());
  }

  Sandbox sandbox_;
  std::filesystem::path folder_ = sandbox_.Folder("saved");
  Spill spill_{sandbox_ / "spill"};
  TrialSettings trials_;
};

TEST_F(CheckpointTest, OnlyTheSameJobOnTheSamePathGetsItsResultsBack) {
  Restart();
  Run("one");
  Run("two");
  Restart();
  EXPECT_THAT((std::array{Run("a"), Run("b"), Run("c")}), ElementsAre("one", "two", "c"));
  EXPECT_EQ(trials_.checkpoint->runs_resumed(), 2);
  Restart("another");
  EXPECT_EQ(Run("d"), "d");
  Restart();
  EXPECT_EQ(Run("e"), "one");
  trials_.checkpoint->Note(ModelOf("g (float x) => (float y) { y = Neg(x) }"));
  EXPECT_THAT((std::array{Run("f"), Run("g")}), ElementsAre("f", "g"));
}

TEST_F(CheckpointTest, ADamagedEntryIsNotUsedAndNeitherIsWhatStoodOnIt) {
  std::mt19937 random(1);
  for (int i = 0; i < 40; ++i) {
    const std::string job = absl::StrCat(i);
    Restart(job);
    Run("one");
    const std::string first = "saved/" + sandbox_.List("saved").at(0);
    Run("two");
    std::string bytes = ReadBytes(sandbox_ / first);
    const size_t at = random() % bytes.size();
    i % 2 == 0 ? bytes.resize(at) : void(bytes[at] = static_cast<char>(bytes[at] ^ 1));
    sandbox_.Write(first, bytes);
    Restart(job);
    EXPECT_THAT((std::array{Run("a"), Run("b")}), ElementsAre("a", "b")) << at;
    for (const std::string& it : sandbox_.List("saved")) remove(folder_ / it);
  }
}

TEST_F(CheckpointTest, ARunBeginsAfterTheLastPieceThatIsSettled) {
  const Model model = ModelOf(R"(g (float[2] x) => (float[2] y) {
      a = Neg(x)  b = Exp(a)  c = Add(b, a)  d = Sin(c)  y = Cos(d) })");
  const std::vector<Feeds> samples = {{{"x", {Tensor::FloatList(Floats{1, 2})}}}};
  trials_.budget.bytes = 1;
  // What each probe sees. Those before `settled` are known, and the run fails at `failing`.
  std::map<size_t, float> seen;
  const auto run = [&](size_t settled, size_t failing) {
    Restart();
    seen.clear();
    const Runner runner(Must(WithProbes(model, {DataType::kFloat}, spill_)).model, trials_, spill_);
    const RunOptions options = {
        .observer = [&](const Observed& it) { seen[it.id] = it.values[1]; },
        .after_piece =
            [&](auto) {
              return seen.contains(failing) ? absl::AbortedError("") : absl::OkStatus();
            },
        .is_settled = [&](size_t id) { return id < settled || seen.contains(id); }};
    return RunIsolated(
        trials_, spill_, [&] { return runner.Run(SelectionOf(samples), options).status(); }, seen);
  };
  const auto forget = [&] {
    for (const std::string& it : sandbox_.List("saved")) remove(folder_ / it);
  };
  Must(run(0, 99));
  const std::map<size_t, float> all = seen;
  ASSERT_THAT(all, SizeIs(::testing::Ge(5)));
  EXPECT_THAT(sandbox_.List("saved"), SizeIs(1)) << "the parts go with the run";
  forget();
  ASSERT_FALSE(run(0, 3).ok());
  Must(run(3, 99));
  EXPECT_EQ(seen, (std::map(all.find(3), all.end())));
  forget();
  ASSERT_FALSE(run(0, 3).ok());
  Must(run(1, 99));
  EXPECT_EQ(seen, all) << "the observer has lost what it had of an earlier piece";
}

TEST_F(CheckpointTest, ARunGoesOnWithWhatItHadGathered) {
  const Model model = ModelOf(R"(g (float[2] x) => (float[2] b, float[2] y) {
      a = Neg(x)  b = Exp(a)  c = Add(b, a)  d = Sin(c)  y = Cos(d) })");
  const std::vector<Feeds> samples = {{{"x", {Tensor::FloatList(Floats{1, 2})}}},
                                      {{"x", {Tensor::FloatList(Floats{3, 4})}}}};
  trials_.budget.bytes = 1;
  std::vector<NamedValue> outputs;
  // The first try takes so long over b that a save is due, and fails at y.
  const auto run = [&](bool is_first_try, bool may_make_b) {
    outputs.clear();
    const auto keep = [&](size_t place, const NamedValue& output) {
      if (output.name == "b" ? !may_make_b : is_first_try) return absl::AbortedError("");
      if (is_first_try && place == 0) std::this_thread::sleep_for(std::chrono::seconds(1));
      outputs.push_back(Must(SetAside(output, spill_)));
      return absl::OkStatus();
    };
    const Runner runner(model.Clone(), trials_, spill_);
    const auto work = [&](const Gathered* gathered) {
      return runner.Run(SelectionOf(samples), {.on_output = keep, .gathered = gathered}).status();
    };
    return RunResumable(trials_, spill_, work, outputs);
  };
  const auto bytes = [&] {
    std::string all;
    for (const NamedValue& it : outputs) all += it.name + Must(it.parts[0].payload()->ReadAll());
    return all;
  };
  Must(run(false, true));
  ASSERT_THAT(outputs, SizeIs(4));
  const std::string undisturbed = bytes();
  Restart();
  ASSERT_FALSE(run(true, true).ok());
  Restart();
  Must(run(false, false));
  EXPECT_EQ(bytes(), undisturbed);
}

}  // namespace
}  // namespace onnxmill
