// What keeps one job, or one client, from harming the others.

#include <thread>

#include "base/size.h"
#include "client/client.h"
#include "protocol/transport.h"
#include "tests/e2e/fixture.h"
#include "tests/e2e/raw_call.h"

namespace onnxmill {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Not;

class LimitsTest : public EndToEndTest {
 protected:
  void SetUp() override {}

  // `copies` tensors that all are the same 64 KiB of one data file.
  void SaveSharedTensors(int copies) {
    onnx::ModelProto model = MatMulChain(1, 2);
    for (int i = 0; i < copies; ++i) {
      onnx::TensorProto& tensor = *model.mutable_graph()->add_initializer();
      tensor = NoiseTensor(absl::StrCat("copy", i), {128, 128});
      sandbox_.Write("in/data", MakeExternal(tensor, "data"));
    }
    Save(model);
  }

  Exit Convert(const std::vector<std::string>& flags = {}) {
    return Process(Command(true, flags), "export ONNXMILL_SEND_ALL=1").Wait();
  }
};

TEST_F(LimitsTest, GetCapabilitiesShowsEachFlag) {
  StartServer(
      {"--max-upload",      "1GiB", "--max-output",    "2 gib", "--max-files",         "3",
       "--max-graph-bytes", "4MiB", "--max-nodes",     "5",     "--worker-memory",     "7GiB",
       "--job-timeout",     "8m",   "--stall-timeout", "90",    "--min-transfer-rate", "10",
       "--scratch-budget",  "11MB", "--max-queue",     "11"},
      "export ONNXMILL_MAX_PASSES=6");
  const v1::Limits limits = Must(client::Client({server_->address()}).GetCapabilities({})).limits();
  EXPECT_THAT((std::vector<uint64_t>{
                  limits.max_upload_bytes(), limits.max_output_bytes(), limits.max_files(),
                  limits.max_graph_bytes(), limits.max_nodes(), limits.max_passes(),
                  limits.worker_memory_bytes(), limits.min_transfer_bytes_per_second(),
                  limits.scratch_budget_bytes(), limits.max_jobs(), limits.max_nested_graphs()}),
              ElementsAre(kGiB, 2 * kGiB, 3, 4 * kMiB, 5, 6, 7 * kGiB, 10, 11'000'000, 12, 31));
  EXPECT_EQ(limits.job_timeout_seconds(), 480);
  EXPECT_EQ(limits.stall_timeout_seconds(), 90);
  EXPECT_THAT(Process({"onnxmill-server", "--max-upload", "lots"}).Wait(),
              ExitsWith(2, "lots is not a size"));
}

TEST_F(LimitsTest, EachRefusesAndNamesTheWayOut) {
  SaveSharedTensors(20);
  struct Case {
    std::vector<std::string> server;
    std::vector<std::string> client;
    std::string text;
  };
  for (const Case& test : std::vector<Case>{
           {{"--max-upload", "10KiB"}, {}, "the input has more than the limit of 10"},
           {{"--max-upload", "1MiB"}, {}, "tensors add up to 1.3 MiB"},
           {{"--max-output", "1MiB"}, {"--external-data", "never"}, "--max-output"},
           {{"--max-files", "1"}, {}, "may have 1 file"},
           {{"--max-graph-bytes", "500"}, {}, "--max-graph-bytes"},
           {{"--max-passes", "1"}, {"-p", "check, check"}, "the chain has 2 passes"},
           {{"--scratch-budget", "100KiB"}, {}, "--scratch-budget"},
           {{"--scratch-budget", "1MiB"}, {"--external-data", "never"}, "--scratch-budget"},
           {{}, {"--max-download", "1KiB"}, "--max-download"}}) {
    StartServer(test.server);
    EXPECT_THAT(Convert(test.client), ExitsWith(1, test.text));
    EXPECT_THAT(sandbox_.List("out"), IsEmpty());
    EXPECT_TRUE(Eventually([&] { return sandbox_.List("scratch").empty(); }));
  }
}

TEST_F(LimitsTest, NodesAreCountedBeforeAndAfterEachPass) {
  Save(MatMulChain(4, 32));
  StartServer({"--max-nodes", "3"});
  EXPECT_THAT(Convert(), ExitsWith(1, "more than 3 nodes"));
  StartServer({"--max-nodes", "6"});
  EXPECT_THAT(Convert({"-p", "compress_weights(min_bytes=0)"}),
              ExitsWith(1, "after compress_weights: the model has more than 6 nodes"));
  EXPECT_THAT(Convert(), Succeeds());
}

TEST_F(LimitsTest, AnOutputLargerThanItsInputIsGrantedIfThereIsRoomNow) {
  SaveSharedTensors(20);
  StartServer({"--scratch-budget", "2MiB"});
  std::optional<RawCall> other(server_->address());
  ASSERT_TRUE(other->Start(500 * kKiB));
  EXPECT_THAT(Convert({"--external-data", "never", "--retries", "0"}),
              ExitsWith(3, "the server is busy: the job needs 1.3 MiB"));
  Process patient(Command(true, {"--external-data", "never", "--send-all", "-p", "check"}));
  ASSERT_TRUE(JobEndsWith("BUSY", 5));
  EXPECT_EQ(std::ranges::count(server_->Log(), "accepted", &log::v1::Entry::event), 3)
      << "each job uploads once while there is no room";
  other.reset();
  EXPECT_THAT(patient.Wait(), Succeeds());
}

TEST_F(LimitsTest, AFullQueueIsBusyAndTheClientWaitsForAPlace) {
  Save(MatMulChain(1, 32));
  StartServer({"--max-queue", "1"});
  std::optional<RawCall> first(server_->address());
  RawCall second(server_->address());
  RawCall third(server_->address());
  ASSERT_TRUE(first->Start(1) && second.Start(1));
  EXPECT_FALSE(third.Start(1));
  const absl::Status refusal = third.Finish().status();
  EXPECT_THAT(refusal, Fails(Reason::kBusy, "2 jobs"));
  EXPECT_EQ(refusal.code(), absl::StatusCode::kUnavailable);
  EXPECT_GT(std::stoi(third.Trailer(kRetryTrailer)), 0);

  EXPECT_EQ(Convert({"--timeout", "1"}).code, 3);
  Process patient(Command(true, {"--retries", "1"}));
  const auto refused = std::ranges::count(server_->Log(), "BUSY", &log::v1::Entry::outcome);
  ASSERT_TRUE(JobEndsWith("BUSY", static_cast<int>(refused) + 3));
  first.reset();
  EXPECT_THAT(patient.Wait(), Succeeds());
}

TEST_F(LimitsTest, AJobThatRunsTooLongIsKilled) {
  Save(MatMulChain(1, 32));
  StartServer({"--job-timeout", "0.2"});
  FreezeWorker();
  EXPECT_THAT(Convert(), ExitsWith(1, "the server's limit of 200ms"));
  EXPECT_TRUE(Eventually([&] { return sandbox_.List("scratch").empty(); }));
  EXPECT_TRUE(client::Client({server_->address()}).GetCapabilities({}).ok());
  server_.reset();  // A loaded machine might not finish any job in that time.
}

TEST_F(LimitsTest, ASmallUploadThatNeedsMuchMemoryIsRefused) {
#ifdef __SANITIZE_ADDRESS__
  GTEST_SKIP() << "the limit would count the sanitizer's shadow memory";
#endif
  // Each function calls the next one twice, so inlining doubles the graph 18 times.
  std::string text = R"(<ir_version: 8, opset_import: ["" : 17, "f" : 1]>
      g (float[1] x) => (float[1] y) { y = f.F0(x) })";
  for (int i = 0; i <= 18; ++i) {
    const std::string callee = i < 18 ? absl::StrCat("f.F", i + 1) : "Neg";
    absl::StrAppend(&text, R"( <domain: "f", opset_import: ["" : 17, "f" : 1]> F)", i,
                    " (a) => (c) { b = ", callee, "(a) c = ", callee, "(b) }");
  }
  Save(ParseModel(text));
  StartServer({"--worker-memory", "128MiB"});
  EXPECT_THAT(Convert({"-p", "inline_functions"}), ExitsWith(1, "--worker-memory"));
}

TEST_F(LimitsTest, AWorkerInheritsNoSecretsAndNoDescriptors) {
  StartServer({}, "export SECRET=hunter2 && exec 9</dev/null");
  const std::filesystem::path worker = absl::StrCat("/proc/", FreezeWorker());
  ThawWorker();
  EXPECT_THAT(ReadBytes(worker / "environ"), Not(HasSubstr("hunter2")));
  EXPECT_TRUE(
      Eventually([&] { return Shell("ls " + (worker / "fd").native()) == "0\n1\n2\n3\n"; }));
}

TEST_F(LimitsTest, ASilentClientIsDroppedInEachPhase) {
  StartServer({"--stall-timeout", "1"});
  RawCall before_start(server_->address());
  RawCall uploading(server_->address());
  ASSERT_TRUE(uploading.Start(100));

  onnx::ModelProto model = MatMulChain(1, 2);
  model.set_doc_string(std::string(20 * kMiB, 'x'));
  RawCall downloading(server_->address());
  ASSERT_TRUE(downloading.Start(model.ByteSizeLong()));
  downloading.Upload(model.SerializeAsString());

  ASSERT_TRUE(JobEndsWith("STALLED", 3));
  for (RawCall* call : {&before_start, &uploading, &downloading}) {
    EXPECT_THAT(call->Finish().status().message(), HasSubstr("the client was silent for 1s"));
  }
}

TEST_F(LimitsTest, ATricklingClientIsDropped) {
  StartServer({"--stall-timeout", "1"});
  RawCall call(server_->address());
  ASSERT_TRUE(call.Start(kMiB));
  for (uint64_t offset = 0; call.Write(ChunkMessage(offset, "x")); ++offset) {
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
  }
  EXPECT_TRUE(JobEndsWith("STALLED"));
}

}  // namespace
}  // namespace onnxmill
