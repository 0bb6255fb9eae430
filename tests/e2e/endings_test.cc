// Jobs that end early. The fixture checks that the server cleans up and goes on.

#include "client/client.h"
#include "tests/e2e/fixture.h"

namespace onnxmill {
namespace {

using ::testing::IsEmpty;

class EndingsTest : public EndToEndTest {
 protected:
  void SetUp() override {
    EndToEndTest::SetUp();
    Save(MatMulChain(1, 300));
  }

  // Converts with the library, and calls `act` when the job first reaches `stage`.
  absl::Status ConvertAndAt(v1::Stage stage, const std::function<void()>& act) {
    bool acted = false;
    const auto on_progress = [&](const v1::Progress& progress) {
      if (progress.stage() == stage && !std::exchange(acted, true)) act();
    };
    return client::Client({server_->address()})
        .Convert({.input = input(),
                  .output = output(),
                  .on_progress = on_progress,
                  .stop = stop_.get_token()})
        .status();
  }

  bool JobHasBegun() {
    return Eventually([&] { return !sandbox_.List("scratch").empty(); });
  }

  std::stop_source stop_;
};

TEST_F(EndingsTest, CancellingWorksInEveryStage) {
  Save(MatMulChain(1, 2000));
  for (const v1::Stage stage : {v1::STAGE_UPLOADING, v1::STAGE_READING, v1::STAGE_DOWNLOADING}) {
    stop_ = {};
    EXPECT_THAT(ConvertAndAt(stage, [&] { stop_.request_stop(); }), Fails(Reason::kCancelled, ""))
        << stage;
    EXPECT_THAT(sandbox_.List("out"), IsEmpty());
  }
}

TEST_F(EndingsTest, CtrlCExitsWith130AndLeavesNothing) {
  FreezeWorker();
  Process cli(Command(true));
  ASSERT_TRUE(JobHasBegun());
  cli.Signal(SIGINT);
  EXPECT_THAT(cli.Wait(), ExitsWith(130, "cancelled"));
  EXPECT_THAT(sandbox_.List("out"), IsEmpty());
  EXPECT_TRUE(ServerLogs("outcome=CANCELLED"));
}

TEST_F(EndingsTest, ADeadlineEndsAJobThatHangs) {
  FreezeWorker();
  EXPECT_THAT(Process(Command(true, {"--timeout", "1"})).Wait(), ExitsWith(3, "ran out of time"));
  EXPECT_THAT(sandbox_.List("out"), IsEmpty());
}

TEST_F(EndingsTest, AWorkerThatDiesCostsOneJob) {
  const pid_t worker = FreezeWorker();
  EXPECT_THAT(ConvertAndAt(v1::STAGE_READING, [&] { kill(worker, SIGKILL); }),
              Fails(Reason::kWorkerCrashed, "SIGKILL"));
  EXPECT_THAT(sandbox_.List("out"), IsEmpty());
}

TEST_F(EndingsTest, AKilledClientsLeftoversGoWithTheNextRun) {
  FreezeWorker();
  Process cli(Command(true));
  ASSERT_TRUE(JobHasBegun());
  cli.Signal(SIGKILL);
  cli.Wait();
  ASSERT_TRUE(ServerLogs("outcome=CANCELLED"));
  ThawWorker();
  EXPECT_THAT(Process(Command(true)).Wait(), Succeeds());
  EXPECT_THAT(sandbox_.List("out"), ::testing::ElementsAre("model.onnx"));
}

TEST_F(EndingsTest, AKilledServersLeftoversGoWhenTheNextStarts) {
  const pid_t worker = FreezeWorker();
  EXPECT_THAT(ConvertAndAt(v1::STAGE_READING, [&] { server_->process().Signal(SIGKILL); }),
              Fails(Reason::kUnreachable, ""));
  kill(worker, SIGKILL);
  server_->process().Wait();
  EXPECT_EQ(sandbox_.List("scratch").size(), 1);
  StartServer();
  EXPECT_THAT(sandbox_.List("scratch"), IsEmpty());
}

TEST_F(EndingsTest, AnInputThatChangesDuringTheUploadGivesNoOutput) {
  EXPECT_THAT(ConvertAndAt(v1::STAGE_DOWNLOADING, [&] { Save(MatMulChain(1, 301)); }),
              Fails(Reason::kInputChanged, "model.onnx"));
  EXPECT_THAT(sandbox_.List("out"), IsEmpty());
}

TEST_F(EndingsTest, TheServersFullDiskIsWorthARetry) {
  StartServer("ulimit -f 100");
  EXPECT_THAT(Process(Command(true)).Wait(), ExitsWith(3, "the server's disk is full"));
  EXPECT_THAT(sandbox_.List("out"), IsEmpty());
}

TEST_F(EndingsTest, NoServerAtTheAddress) {
  const std::vector<std::string> command = Command(true);
  server_.reset();
  EXPECT_THAT(Process(command).Wait(), ExitsWith(3, "no onnxmill server answers at"));
  EXPECT_THAT(sandbox_.List("out"), IsEmpty());
}

TEST_F(EndingsTest, ASecondServerDoesNotShareThePort) {
  EXPECT_THAT(Process({"onnxmill-server", "--listen", server_->address(), "--scratch-dir",
                       sandbox_ / "scratch"})
                  .Wait(),
              ExitsWith(2, "cannot listen"));
}

}  // namespace
}  // namespace onnxmill
