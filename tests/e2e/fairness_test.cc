// What keeps long jobs, slow clients and idle ones from holding up the rest.

#include <list>

#include "base/size.h"
#include "tests/e2e/fixture.h"
#include "tests/e2e/raw_call.h"

namespace onnxmill {
namespace {

using ::testing::HasSubstr;

class FairnessTest : public EndToEndTest {
 protected:
  void SetUp() override { Save(MatMulChain(1, 32)); }

  // Leaves the server's one ordinary worker to a job that hangs until ThawWorker.
  void OccupyWorker() {
    FreezeWorker();
    const std::string model = MatMulChain(1, 2).SerializeAsString();
    ASSERT_TRUE(hanging_.emplace(server_->address()).Start(model.size()));
    hanging_->Upload(model);
    v1::ConvertResponse progress;
    ASSERT_TRUE(hanging_->Read(progress));
  }

  // Those of the server, from /proc.
  int Count(std::string_view what) {
    return std::stoi(
        Shell(absl::StrCat("ls /proc/", server_->process().pid(), "/", what, " | wc -l")));
  }

  // A process that holds this many connections, on which it says nothing.
  std::unique_ptr<Process> HoldConnections(int count) {
    const std::string& address = server_->address();
    auto holder = std::make_unique<Process>(
        std::vector<std::string>{"unused"},
        absl::StrCat("for i in $(seq ", count, "); do exec {fd}<>/dev/tcp/127.0.0.1/",
                     address.substr(address.find(':') + 1),
                     "; done; echo held >&2; exec sleep 600"));
    EXPECT_TRUE(Eventually([&] { return holder->err() == "held\n"; }));
    return holder;
  }

  std::optional<RawCall> hanging_;
};

TEST_F(FairnessTest, OnlyASmallJobThatDoesNotCalibratePassesALongOne) {
  StartServer({"--quick-worker-memory", "256MiB"});
  OccupyWorker();
  EXPECT_THAT(Process(Command(true, {"-p", "compress_weights"})).Wait(), Succeeds());
  EXPECT_THAT(Process(Command(true, {"-p", "to_float16"})).Wait(), Succeeds());
  EXPECT_EQ(Process(Command(true, {"-p", "to_float16(calibrate)", "--timeout", "1"})).Wait().code,
            3);
  hanging_.reset();
}

TEST_F(FairnessTest, AJobThatIsTooMuchForTheQuickWorkerGoesToAnother) {
#ifdef __SANITIZE_ADDRESS__
  GTEST_SKIP() << "the limit would count the sanitizer's shadow memory";
#endif
  onnx::ModelProto model = MatMulChain(1, 2);
  for (int i = 0; i < 60'000; ++i) {
    onnx::NodeProto& node = *model.mutable_graph()->add_node();
    node.set_op_type("Neg");
    node.add_input(model.graph().input(0).name());
    node.add_output(absl::StrCat("n", i));
  }
  Save(model);
  StartServer({"--quick-worker-memory", "64MiB"});
  OccupyWorker();
  const pid_t quick = server_->process().children().back();
  Process job(Command(true, {"-p", "infer_shapes"}));
  ASSERT_TRUE(
      Eventually([&] { return std::ranges::count(server_->process().children(), quick) == 0; }));
  EXPECT_FALSE(std::filesystem::exists(output()));
  hanging_.reset();
  EXPECT_THAT(job.Wait(), Succeeds());
}

TEST_F(FairnessTest, ASlowUploadGivesUpItsPlace) {
  StartServer({"--max-queue", "0", "--max-slow-transfers", "1"});
  const std::string model = ReadBytes(input());
  RawCall slow(server_->address());
  ASSERT_TRUE(slow.Start(model.size()));
  EXPECT_THAT(Process(Command(true, {"--timeout", "30"})).Wait(), Succeeds());
  slow.Upload(model);
  EXPECT_TRUE(Must(slow.Finish()) == model);
}

TEST_F(FairnessTest, ARetryTriesTheOtherAddressesOfAName) {
  StartServer({"--max-queue", "0"});
  RawCall holder(server_->address());
  ASSERT_TRUE(holder.Start(1));
  const Server other(sandbox_ / "other", {}, ":");
  const std::string both = absl::StrCat("ipv4:", server_->address(), ",", other.address());
  EXPECT_THAT(Process(Command(false, {"--server", both, "--timeout", "50"})).Wait(), Succeeds());
}

TEST_F(FairnessTest, SilentCallsHoldFewThreadsAndKeepNobodyOut) {
  StartServer();
  std::list<RawCall> silent;
  for (int i = 0; i < 300; ++i) silent.emplace_back(server_->address());
  ASSERT_TRUE(JobEndsWith("BUSY", 300 - 64));
  EXPECT_TRUE(Eventually([&] { return Count("task") < 128; }));
  EXPECT_THAT(Process(Command(true, {"--timeout", "30"})).Wait(), Succeeds());
}

TEST_F(FairnessTest, IdleConnectionsPastTheSoftLimitKeepNobodyOut) {
  StartServer({}, "ulimit -Sn 100");
  const auto holder = HoldConnections(200);
  EXPECT_THAT(Process(Command(true, {"--retries", "0"})).Wait(), Succeeds());
}

TEST_F(FairnessTest, ConnectionsAreBoundedAndIdleOnesAreClosed) {
  StartServer({"--max-connections", "20"});
  const int before = Count("fd");
  auto holder = HoldConnections(100);
  EXPECT_LE(Count("fd"), before + 22);
  StartServer({"--max-connections", "20", "--stall-timeout", "1"});
  holder = HoldConnections(100);
  EXPECT_THAT(Process(Command(true, {"--retries", "10"})).Wait(), Succeeds());

  StartServer({}, "ulimit -n 200");
  EXPECT_TRUE(Eventually([&] {
    return ::testing::Value(server_->process().err(), HasSubstr("only 100 connections"));
  }));
}

}  // namespace
}  // namespace onnxmill
