// Jobs that end early. The fixture checks that the server cleans up and goes on.

#include "client/client.h"
#include "tests/e2e/fixture.h"
#include "tests/e2e/raw_call.h"

namespace onnxmill {
namespace {

using ::testing::IsEmpty;

// More than the windows and socket buffers hold, so that each transfer is a phase of its own.
onnx::ModelProto Large() {
  onnx::ModelProto model = MatMulChain(1, 2);
  *model.mutable_graph()->add_initializer() =
      RawTensor("ballast", onnx::TensorProto::UINT8, {48 << 20}, std::string(48 << 20, 'x'));
  return model;
}

class EndingsTest : public EndToEndTest {
 protected:
  void SetUp() override {
    EndToEndTest::SetUp();
    Save(MatMulChain(1, 300));
  }

  // Converts with the library, and calls `act` when the job first reaches `stage`.
  absl::Status ConvertAndAt(v1::Stage stage, const std::function<void()>& act, int retries = 0) {
    bool acted = false;
    const auto on_progress = [&](const v1::Progress& progress) {
      if (progress.stage() == stage && !std::exchange(acted, true)) act();
    };
    return client::Client({.address = server_->address(), .retries = retries, .send_all = true})
        .Convert({.input = input(),
                  .output = output(),
                  .on_progress = on_progress,
                  .stop = stop_.get_token()})
        .status();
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
  EXPECT_TRUE(JobEndsWith("CANCELLED"));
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

TEST_F(EndingsTest, AJobOutlastsASigtermToTheServerAndItsWorkersAtOnce) {
  const pid_t worker = FreezeWorker();
  const auto stop_the_service = [&] {
    kill(worker, SIGTERM);
    server_->process().Signal(SIGTERM);
    ThawWorker();
  };
  EXPECT_EQ(ConvertAndAt(v1::STAGE_READING, stop_the_service), absl::OkStatus());
  EXPECT_TRUE(ReadBytes(output()) == ReadBytes(input()));
  EXPECT_THAT(std::exchange(server_, nullptr)->process().Wait(), Succeeds());
}

TEST_F(EndingsTest, AKilledClientsLeftoversGoWithTheNextRun) {
  FreezeWorker();
  Process cli(Command(true));
  ASSERT_TRUE(JobHasBegun());
  cli.Signal(SIGKILL);
  cli.Wait();
  ASSERT_TRUE(JobEndsWith("CANCELLED"));
  ThawWorker();
  EXPECT_THAT(Process(Command(true)).Wait(), Succeeds());
  EXPECT_THAT(sandbox_.List("out"), ::testing::ElementsAre("model.onnx"));
}

TEST_F(EndingsTest, AWorkerThatDiesBeforeOrAfterItsWorkCostsNothing) {
  Save(Large());
  for (const v1::Stage stage : {v1::STAGE_UPLOADING, v1::STAGE_DOWNLOADING}) {
    EXPECT_EQ(ConvertAndAt(stage, [&] { kill(FreezeWorker(), SIGKILL); }), absl::OkStatus());
    EXPECT_TRUE(ReadBytes(output()) == ReadBytes(input()));
  }
}

TEST_F(EndingsTest, AWorkerThatDiesInTheMiddleOfItsFilesLeavesNone) {
  Save(Large());
  const pid_t worker = FreezeWorker();
  Process cli(Command(true, {"--send-all"}));
  // It runs a moment at a time, until it has begun to write.
  ASSERT_TRUE(Eventually([&] {
    kill(worker, SIGCONT);
    std::this_thread::yield();
    kill(worker, SIGSTOP);
    const std::vector<std::string> jobs = sandbox_.List("scratch");
    return !jobs.empty() && std::filesystem::exists(sandbox_ / "scratch" / jobs[0] / "out/0");
  }));
  kill(worker, SIGKILL);
  // On another core it may have got all the way, and then the output has to be whole.
  if (const Exit exit = cli.Wait(); exit.code == 0) {
    EXPECT_TRUE(ReadBytes(output()) == ReadBytes(input()));
  } else {
    EXPECT_THAT(exit, ExitsWith(5, "SIGKILL"));
    EXPECT_THAT(sandbox_.List("out"), IsEmpty());
  }
}

// The phases of a job, as its client sees them.
class PhaseTest : public EndingsTest, public ::testing::WithParamInterface<v1::Stage> {
 protected:
  void SetUp() override {
    EndingsTest::SetUp();
    Save(Large());
    const bool needs_worker = GetParam() == v1::STAGE_DOWNLOADING;
    if (!needs_worker) frozen_worker_ = FreezeWorker();
    if (GetParam() == v1::STAGE_QUEUED) {
      ahead_.emplace(server_->address());
      ASSERT_TRUE(ahead_->Start(0));
      ahead_->CloseHalf();
      for (v1::ConvertResponse response; response.progress().stage() != v1::STAGE_READING;) {
        ASSERT_TRUE(ahead_->Read(response));
      }
    }
  }

  void KillServer() {
    server_->process().Signal(SIGKILL);
    server_->process().Wait();
    if (frozen_worker_ != 0) kill(frozen_worker_, SIGKILL);
  }

  pid_t frozen_worker_ = 0;
  std::optional<RawCall> ahead_;  // A job that holds the worker.
};

INSTANTIATE_TEST_SUITE_P(, PhaseTest,
                         ::testing::Values(v1::STAGE_UPLOADING, v1::STAGE_QUEUED, v1::STAGE_READING,
                                           v1::STAGE_DOWNLOADING),
                         [](const auto& test) { return v1::Stage_Name(test.param); });

TEST_P(PhaseTest, AKilledServersLeftoversGoWhenTheNextStarts) {
  sandbox_.Write("scratch/onnxmill-job-theirs/file", "not ours");
  EXPECT_THAT(ConvertAndAt(GetParam(), [&] { KillServer(); }),
              Fails(Reason::kUnreachable, "broke off"));
  EXPECT_THAT(sandbox_.List("out"), IsEmpty());
  EXPECT_GT(sandbox_.List("scratch").size(), 1);
  StartServer();
  EXPECT_THAT(sandbox_.List("scratch"), ::testing::ElementsAre("onnxmill-job-theirs"));
  std::filesystem::remove_all(sandbox_ / "scratch/onnxmill-job-theirs");
}

TEST_P(PhaseTest, TheClientStartsOverOnTheNextServer) {
  const auto replace = [&] {
    KillServer();
    StartServer({"--listen", server_->address()});
  };
  EXPECT_EQ(ConvertAndAt(GetParam(), replace, /*retries=*/5), absl::OkStatus());
  EXPECT_TRUE(ReadBytes(output()) == ReadBytes(input()));
  EXPECT_THAT(sandbox_.List("out"), ::testing::ElementsAre("model.onnx"));
}

TEST_P(PhaseTest, AKilledClientsJobEnds) {
  Process client(
      {"../tests/dying-client", server_->address(), input(), output(), absl::StrCat(GetParam())});
  EXPECT_EQ(client.Wait().code, 128 + SIGKILL);
  EXPECT_TRUE(JobEndsWith("CANCELLED"));
  EXPECT_FALSE(std::filesystem::exists(output()));
  ahead_.reset();
}

TEST_F(EndingsTest, AWorkerDiesWithItsServer) {
  const pid_t worker = FreezeWorker();
  ThawWorker();
  server_.reset();
  EXPECT_TRUE(
      Eventually([&] { return ReadBytes(absl::StrCat("/proc/", worker, "/cmdline")).empty(); }));
}

TEST_F(EndingsTest, AnInputThatChangesDuringTheUploadGivesNoOutput) {
  EXPECT_THAT(ConvertAndAt(v1::STAGE_DOWNLOADING, [&] { Save(MatMulChain(1, 301)); }),
              Fails(Reason::kInputChanged, "model.onnx"));
  EXPECT_THAT(sandbox_.List("out"), IsEmpty());
}

// A limit on the size of a file stands in for a full disk.
TEST_F(EndingsTest, AFullDiskAtEachWrite) {
  // 100 KB to upload, 800 KB to spill, and a little more to write and to download.
  onnx::ModelProto model = ParseModel("g () => (int64[100000] y) { y = Identity(w) }");
  onnx::TensorProto& ones = *model.mutable_graph()->add_initializer() =
      RawTensor("w", onnx::TensorProto::INT64, {100'000}, "");
  ones.clear_raw_data();
  ones.mutable_int64_data()->resize(100'000, 1);
  model.set_doc_string(std::string(50'000, 'x'));
  Save(model);
  const std::vector<std::pair<std::string, std::string>> writes = {
      {"ulimit -f 50", "\"model.onnx\""},
      {"ulimit -f 400", "the scratch file"},
      {"ulimit -f 800", "\"copy.onnx\""}};
  for (const auto& [limit, file] : writes) {
    StartServer({}, limit);
    const std::vector<std::string> command = {"onnxmill",
                                              "convert",
                                              input(),
                                              "-o",
                                              sandbox_.Folder("out") / "copy.onnx",
                                              "--retries",
                                              "0",
                                              "--server",
                                              server_->address()};
    EXPECT_THAT(Process(command).Wait(),
                ::testing::AllOf(ExitsWith(3, "the server's disk is full"), ExitsWith(3, file)));
    EXPECT_TRUE(Eventually([&] { return sandbox_.List("scratch").empty(); }));
  }
  StartServer();
  for (const bool remote : {true, false}) {
    EXPECT_THAT(Process(Command(remote), "ulimit -f 800").Wait(), ExitsWith(1, "disk is full"));
  }
  EXPECT_THAT(sandbox_.List("out"), IsEmpty());
}

TEST_F(EndingsTest, NoServerAtTheAddress) {
  const std::vector<std::string> command = Command(true, {"--retries", "1"});
  server_.reset();
  EXPECT_THAT(Process(command).Wait(),
              ::testing::AllOf(ExitsWith(3, "warning: trying again"),
                               ExitsWith(3, "error: no onnxmill server answers at")));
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
